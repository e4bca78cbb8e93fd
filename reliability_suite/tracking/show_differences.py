"""A comparison as lines for the terminal, and as files."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from reliability_suite.common import demo
from reliability_suite.gates import Change
from reliability_suite.probes.base import family
from reliability_suite.report.against_baseline import decoding_differences, not_compared
from reliability_suite.report.files import write_files
from reliability_suite.report.pages import render
from reliability_suite.report.terminal import aligned
from reliability_suite.report.wording import excerpt, number, printable
from reliability_suite.tracking.differences import Differences, Flip
from reliability_suite.tracking.spreadsheet import as_csv

_ORDER = ("regressed", "improved", "moved", "steady")
_FLIPS_PRINTED = 3
_COLUMNS = ("verdict", "before", "after", "n", "worse", "tolerance", "p", "detectable")


def headline(found: Differences) -> str:
    verdicts = Counter(change.verdict for change in found.baseline.changes.values())
    gates = sum(change.worse is not None for change in found.baseline.changes.values())
    return (
        f"Of {gates} gates, {verdicts['regressed']} regressed and {verdicts['improved']} improved. "
        f"Of {verdicts.total() - gates} other metrics, {verdicts['moved']} moved."
    )


def remarks(found: Differences) -> Iterator[str]:
    comparison = found.baseline
    yield f"Compared on {sum(comparison.shared.values())} shared items."
    for difference, names in decoding_differences(comparison).items():
        yield f"Decoding differs for {', '.join(names)}: {difference}."
    for reason, names in not_compared(comparison).items():
        yield f"Not compared ({reason}): {', '.join(names)}"
    if found.demo:
        yield demo.NOTICE


def table(found: Differences, changes: Mapping[str, Change]) -> list[list[str]]:
    rows = [["Metric", "Result", "Before", "After", "n", "p", "Detectable"]]
    for name, change in changes.items():
        unit = found.units[name]
        values = (number(value, unit) for value in (change.before, change.after))
        p = "" if change.p is None else f"{change.p:.1g}"
        rows.append(
            [
                printable(name),
                change.verdict,
                *values,
                str(change.n),
                p,
                number(change.detectable, unit).lstrip("+"),
            ]
        )
    return rows


def comparison_lines(found: Differences) -> Iterator[str]:
    if moved := _moved(found):
        yield from aligned(table(found, moved))
    regressed = [name for name, change in moved.items() if change.verdict == "regressed"]
    # One metric of each kind; the page has them all.
    for name in {family(name): name for name in regressed}.values():
        if broken := [one for one in found.flips if (one.metric, one.kind) == (name, "broken")][
            :_FLIPS_PRINTED
        ]:
            yield from ("", printable(f"{name}, flipped:"))
        for one in broken:
            yield printable(f"  {one.image} (item {one.id}): {excerpt(one.prompt or '', width=80)}")
            yield printable(f'    was "{excerpt(one.before, width=80)}", is "{excerpt(one.after, width=80)}"')
    yield from ("", *map(printable, remarks(found)), headline(found))


def write_comparison(found: Differences, folder: Path) -> Path:
    changes, moved = found.baseline.changes, _moved(found)
    steady = {name: change for name, change in changes.items() if name not in moved}
    flips = {name: [one for one in found.flips if one.metric == name] for name in moved}
    page = render(
        "compare.html",
        found=found,
        headline=headline(found),
        regressed=any(change.verdict == "regressed" for change in moved.values()),
        remarks=list(remarks(found)),
        moved=table(found, moved),
        steady=table(found, dict(sorted(steady.items(), key=lambda entry: entry[1].worse is None))),
        flips={name: some for name, some in flips.items() if some},
    )
    figures = ([name, *(getattr(change, key) for key in _COLUMNS)] for name, change in changes.items())
    files = {
        "compare.html": page,
        "compare.json": found.model_dump_json(indent=2) + "\n",
        "compare.csv": as_csv([["metric", *_COLUMNS], *figures]),
        "flips.csv": as_csv([list(Flip.model_fields), *([value for _, value in one] for one in found.flips)]),
    }
    return write_files(files, folder)


def _moved(found: Differences) -> dict[str, Change]:
    moved = [(name, change) for name, change in found.baseline.changes.items() if change.verdict != "steady"]
    return dict(sorted(moved, key=lambda entry: _ORDER.index(entry[1].verdict)))

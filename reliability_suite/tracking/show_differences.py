"""A comparison as lines for the terminal, and as files."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from reliability_suite.common import demo
from reliability_suite.gates import Change
from reliability_suite.probes.items import dimension_of
from reliability_suite.report.against_baseline import decoding_differences, detectable, not_compared
from reliability_suite.report.files import write_page
from reliability_suite.report.markup import as_csv
from reliability_suite.report.terminal import aligned
from reliability_suite.report.wording import excerpt, number, printable
from reliability_suite.tracking.differences import Differences, Flip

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


def table(found: Differences, changes: Mapping[str, Change]) -> list[list[str]]:
    rows = [["Metric", "Result", "Before", "After", "n", "p", "Detectable"]]
    for name, change in changes.items():
        unit = found.units[name]
        values = (number(value, unit) for value in (change.before, change.after))
        p = "" if change.p is None else f"{change.p:.1g}"
        rows.append([printable(name), change.verdict, *values, str(change.n), p, detectable(change, unit)])
    return rows


def comparison_lines(found: Differences) -> Iterator[str]:
    if moved := _moved(found):
        yield from aligned(table(found, moved))
    regressed = [name for name, change in moved.items() if change.verdict == "regressed"]
    # One metric of each kind; the page has them all.
    for name in {dimension_of(name): name for name in regressed}.values():
        broken = [flip for flip in found.flips if (flip.metric, flip.kind) == (name, "broken")]
        if broken:
            yield from ("", printable(f"{name}, flipped:"))
        for flip in broken[:_FLIPS_PRINTED]:
            prompt, was, now = (
                excerpt(text or "", width=80) for text in (flip.prompt, flip.before, flip.after)
            )
            yield printable(f"  {flip.image} (item {flip.id}): {prompt}")
            yield printable(f'    was "{was}", is "{now}"')
    yield from ("", *map(printable, remarks(found)))
    if found.demo:
        yield demo.NOTICE
    yield headline(found)


def write_comparison(found: Differences, folder: Path) -> Path:
    changes, moved = found.baseline.changes, _moved(found)
    steady = {name: change for name, change in changes.items() if name not in moved}
    flips = {name: [flip for flip in found.flips if flip.metric == name] for name in moved}
    figures = ([name, *(getattr(change, key) for key in _COLUMNS)] for name, change in changes.items())
    sheets = {
        "compare.csv": as_csv([["metric", *_COLUMNS], *figures]),
        "flips.csv": as_csv([Flip.model_fields, *(dict(flip).values() for flip in found.flips)]),
    }
    content = {
        "headline": headline(found),
        "regressed": any(change.verdict == "regressed" for change in moved.values()),
        "remarks": list(remarks(found)),
        "moved": table(found, moved),
        "steady": table(found, dict(sorted(steady.items(), key=lambda entry: entry[1].worse is None))),
        "flips": {name: flipped for name, flipped in flips.items() if flipped},
    }
    return write_page("compare", found, folder, sheets, **content)


def _moved(found: Differences) -> dict[str, Change]:
    moved = [(name, change) for name, change in found.baseline.changes.items() if change.verdict != "steady"]
    return dict(sorted(moved, key=lambda entry: _ORDER.index(entry[1].verdict)))

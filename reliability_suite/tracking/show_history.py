"""A history as lines for the terminal, and as files."""

from collections.abc import Iterator
from pathlib import Path

from reliability_suite.common import demo
from reliability_suite.report import charts
from reliability_suite.report.files import write_files
from reliability_suite.report.pages import render
from reliability_suite.report.terminal import aligned
from reliability_suite.report.wording import first_of, number, printable
from reliability_suite.tracking.history import History, Point, Series
from reliability_suite.tracking.spreadsheet import as_csv

_CHART_HEIGHT = 170


def headline(found: History) -> str:
    if not found.onsets:
        return f"No regression over {len(found.runs)} runs."
    first = found.onsets[0].step
    names = first_of([onset.metric for onset in found.onsets if onset.step == first], 4)
    return f"The first regression began at {_axis(found)} {first}: {names}."


def history_lines(found: History) -> Iterator[str]:
    yield from aligned(_runs(found))
    if found.onsets:
        yield from ("", *aligned(_onsets(found)))
    yield from ("", *[demo.NOTICE] * found.demo, printable(headline(found)))


def write_history(found: History, folder: Path) -> Path:
    began = list(dict.fromkeys(onset.metric for onset in found.onsets))
    rest = {name: line for name, line in found.series.items() if name not in began}
    page = render(
        "history.html",
        found=found,
        headline=headline(found),
        axis=_axis(found),
        runs=_runs(found),
        onsets=_onsets(found),
        regressed={name: found.series[name] for name in began},
        gated={name: line for name, line in rest.items() if line.limit},
        others={name: line for name, line in rest.items() if not line.limit},
        height=_CHART_HEIGHT,
        axes_for=_axes,
        band=_band,
        course=lambda line: [(one.step, one.value) for one in line.points],
    )
    onsets = {(onset.metric, onset.step) for onset in found.onsets}
    rows = (
        [name, *(value for _, value in point), (name, point.step) in onsets]
        for name, line in found.series.items()
        for point in line.points
    )
    files = {
        "history.html": page,
        "history.json": found.model_dump_json(indent=2) + "\n",
        "history.csv": as_csv([["metric", *Point.model_fields, "onset"], *rows]),
    }
    return write_files(files, folder)


def _axis(found: History) -> str:
    return "run" if found.numbered else "step"


def _runs(found: History) -> list[list[str]]:
    return [
        [_axis(found).title(), "Verdict", "Source", "Decoding changed"],
        *(
            [
                str(one.step),
                one.verdict + " (incomplete)" * (not one.complete),
                printable(one.source),
                ", ".join(one.decoding_changed),
            ]
            for one in found.runs
        ),
    ]


def _onsets(found: History) -> list[list[str]]:
    rows = [["Metric", "Regressed at", "Value", "Best before", "At"]]
    for one in found.onsets:
        after, before = (
            number(value, found.series[one.metric].unit) for value in (one.change.after, one.change.before)
        )
        rows.append([printable(one.metric), str(one.step), after, before, str(one.since)])
    return rows


def _band(line: Series) -> list[charts.Point]:
    """The outline of the intervals."""
    lows = [(one.step, one.value if one.low is None else one.low) for one in line.points]
    return [
        *lows,
        *((one.step, one.value if one.high is None else one.high) for one in reversed(line.points)),
    ]


def _axes(line: Series, found: History) -> charts.Axes:
    bounds = [
        (one.step, bound)
        for one in found.runs
        for bound in (line.limit.bounds if line.limit else [line.points[0].value])
    ]
    return charts.axes([*_band(line), *bounds], _CHART_HEIGHT, whole_x=True, origin=False)

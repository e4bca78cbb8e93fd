"""A history as lines for the terminal, and as files."""

from collections.abc import Iterator
from pathlib import Path

from reliability_suite.common import demo
from reliability_suite.report import charts
from reliability_suite.report.files import write_page
from reliability_suite.report.markup import as_csv
from reliability_suite.report.terminal import aligned
from reliability_suite.report.wording import first_of, number, printable
from reliability_suite.tracking.history import History, Point, Series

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
    yield from ("", demo.NOTICE) if found.demo else ("",)
    yield printable(headline(found))


def write_history(found: History, folder: Path) -> Path:
    regressed = {onset.metric: found.series[onset.metric] for onset in found.onsets}
    rest = {name: line for name, line in found.series.items() if name not in regressed}
    onsets = {(onset.metric, onset.step) for onset in found.onsets}
    rows = (
        [name, *dict(point).values(), (name, point.step) in onsets]
        for name, line in found.series.items()
        for point in line.points
    )
    sheets = {"history.csv": as_csv([["metric", *Point.model_fields, "onset"], *rows])}
    content = {
        "headline": headline(found),
        "axis": _axis(found),
        "runs": _runs(found),
        "onsets": _onsets(found),
        "regressed": regressed,
        "gated": {name: line for name, line in rest.items() if line.limit},
        "others": {name: line for name, line in rest.items() if not line.limit},
    }
    return write_page("history", found, folder, sheets, plot=_plot, height=_CHART_HEIGHT, **content)


def _axis(found: History) -> str:
    return "run" if found.numbered else "step"


def _runs(found: History) -> list[list[str]]:
    rows = [[_axis(found).title(), "Verdict", "Source", "Decoding changed"]]
    for run in found.runs:
        verdict = run.verdict if run.complete else f"{run.verdict} (incomplete)"
        rows.append([str(run.step), verdict, printable(run.source), ", ".join(run.decoding_changed)])
    return rows


def _onsets(found: History) -> list[list[str]]:
    rows = [["Metric", "Regressed at", "Value", "Best before", "At"]]
    for onset in found.onsets:
        unit = found.series[onset.metric].unit
        after, before = number(onset.change.after, unit), number(onset.change.before, unit)
        rows.append([printable(onset.metric), str(onset.step), after, before, str(onset.since)])
    return rows


def _plot(line: Series, found: History) -> tuple[charts.Axes, list[charts.Point], list[charts.Point]]:
    """A metric's axes, the points of its line, and the outline of its intervals."""
    lows = [(point.step, point.value if point.low is None else point.low) for point in line.points]
    highs = [(point.step, point.value if point.high is None else point.high) for point in line.points]
    bounds = line.limit.bounds if line.limit else [line.points[0].value]
    extent = [*lows, *highs, *((run.step, bound) for run in found.runs for bound in bounds)]
    axes = charts.axes(extent, _CHART_HEIGHT, whole_x=True, origin=False)
    return axes, [(point.step, point.value) for point in line.points], [*lows, *reversed(highs)]

"""A sweep as a table in the terminal, and as a page with its chart."""

from collections.abc import Iterator
from pathlib import Path

from reliability_suite.common import demo
from reliability_suite.probes import Chart
from reliability_suite.report import wording
from reliability_suite.report.bars import Amount, Panel, panel
from reliability_suite.report.files import new_folder, write_page
from reliability_suite.report.terminal import aligned
from reliability_suite.results import Sweep, SweepRow

SHORTER = "* Fewer hallucinations than as set, but with shorter captions, which have less room for them."


def table(sweep: Sweep) -> list[list[str]]:
    lines = [["Decoding", *(name.rpartition(".")[2] for name in sweep.columns), "passes", "seconds"]]
    for row in sweep.rows:
        label = wording.printable(f"{row.name} *" if row.gain_with_shorter_captions else row.name)
        values = (_amount(row, name).text for name in sweep.columns)
        seconds = "stored" if row.seconds is None else f"{row.seconds:.3g}"
        lines.append([label, *values, f"{row.passes:.1f}", seconds])
    return lines


def _amount(row: SweepRow, name: str) -> Amount:
    return Amount.of(row.metrics[name]) if name in row.metrics else Amount("skipped", 0)


def sweep_lines(sweep: Sweep) -> Iterator[str]:
    yield from aligned(table(sweep))
    if any(row.gain_with_shorter_captions for row in sweep.rows):
        yield SHORTER
    if sweep.steering:
        yield from map(wording.printable, wording.steering(sweep.steering))
    if sweep.demo:
        yield demo.NOTICE


def write_sweep(sweep: Sweep, folder: Path | None) -> Path:
    folder = folder or new_folder(f"sweep-{'demo' if sweep.demo else Path(sweep.subject).name}")
    drawn = {"table": table(sweep), "panels": list(_panels(sweep)), "curves": _curves(sweep)}
    return write_page("sweep", sweep, folder, {}, shorter=SHORTER, **drawn)


def _curves(sweep: Sweep) -> list[Chart]:
    """Each row's first line, side by side."""
    drawn = {row.name: row.charts[0] for row in sweep.rows if row.charts}
    lines = {name: next(iter(chart.lines.values())) for name, chart in drawn.items()}
    update = {"title": "Stage-wise false positives", "lines": lines}
    return [chart.model_copy(update=update) for chart in list(drawn.values())[:1]]


def _panels(sweep: Sweep) -> Iterator[Panel]:
    labels = [line[0] for line in table(sweep)[1:]]
    rows = dict(zip(labels, sweep.rows, strict=True))
    for name in sweep.columns:
        yield panel(name, {label: _amount(row, name) for label, row in rows.items()})
    passes = {label: Amount(f"{row.passes:.1f}", row.passes) for label, row in rows.items()}
    yield panel("forward passes per reply", passes)

"""A sweep as a table in the terminal, and as a page with its chart."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from reliability_suite import demo
from reliability_suite.probes.sections import Chart
from reliability_suite.report import wording
from reliability_suite.report.files import new_folder, write_files
from reliability_suite.report.pages import render
from reliability_suite.report.terminal import aligned
from reliability_suite.results import Sweep

SHORTER = "* Fewer hallucinations than as set, but with shorter captions, which have less room for them."


class Bar(NamedTuple):
    """Places are in percent of the panel's width."""

    label: str
    text: str
    value: float
    low: float
    high: float


def table(sweep: Sweep) -> list[list[str]]:
    names = sweep.columns
    return [
        ["Decoding", *(name.rpartition(".")[2] for name in names), "passes", "seconds"],
        *(
            [
                wording.printable(row.name) + " *" * row.gain_with_shorter_captions,
                *("void" if row.metrics[name].void else wording.value(row.metrics[name]) for name in names),
                f"{row.passes:.1f}",
                "stored" if row.seconds is None else f"{row.seconds:.3g}",
            ]
            for row in sweep.rows
        ),
    ]


def sweep_lines(sweep: Sweep) -> Iterator[str]:
    yield from aligned(table(sweep))
    if any(row.gain_with_shorter_captions for row in sweep.rows):
        yield SHORTER
    if sweep.steering:
        yield from map(wording.printable, wording.steering(sweep.steering))
    if sweep.demo:
        yield demo.NOTICE


def write_sweep(sweep: Sweep, folder: Path | None) -> Path:
    page = render(
        "sweep.html",
        sweep=sweep,
        table=table(sweep),
        panels=dict(_panels(sweep)),
        shorter=SHORTER,
        curves=_curves(sweep),
    )
    folder = folder or new_folder(f"sweep-{'demo' if sweep.demo else Path(sweep.subject).name}")
    return write_files({"sweep.html": page, "sweep.json": sweep.model_dump_json(indent=2) + "\n"}, folder)


def _curves(sweep: Sweep) -> list[Chart]:
    """Each row's first line, side by side."""
    drawn = {row.name: row.charts[0] for row in sweep.rows if row.charts}
    lines = {name: next(iter(chart.lines.values())) for name, chart in drawn.items()}
    update = {"title": "Stage-wise false positives", "lines": lines}
    return [chart.model_copy(update=update) for chart in list(drawn.values())[:1]]


def _panels(sweep: Sweep) -> Iterator[tuple[str, list[Bar]]]:
    _, *lines = table(sweep)
    spans = {
        name: [
            (one.value or 0, one.low or 0, one.high or 0) for one in (row.metrics[name] for row in sweep.rows)
        ]
        for name in sweep.columns
    }
    spans["forward passes per reply"] = [(row.passes,) * 3 for row in sweep.rows]
    for column, (title, values) in enumerate(spans.items(), start=1):
        widest = max(map(max, values)) or 1
        yield (
            title,
            [
                Bar(line[0], line[column], *(round(100 * place / widest, 1) for place in places))
                for line, places in zip(lines, values, strict=True)
            ],
        )

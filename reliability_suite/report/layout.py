"""report.html: what goes where."""

from collections.abc import Mapping
from typing import NamedTuple

from reliability_suite.gates import Change, Gate, Metric
from reliability_suite.probes import Chart, Item, Section
from reliability_suite.report import (
    against_baseline,
    charts,
    dimension_charts,
    examples,
    toml_export,
    wording,
)
from reliability_suite.report.bars import Panel
from reliability_suite.report.pages import render
from reliability_suite.report.papers import Published, published
from reliability_suite.report.thumbnails import Thumbnails
from reliability_suite.results import Results

_TONES = ("fail", "known", "pass", "")  # the gravest first


class Row(NamedTuple):
    name: str
    key: str  # the name within its section
    metric: Metric
    gate: Gate | None  # only one that was judged
    change: Change | None
    published: Published | None

    @property
    def tone(self) -> str:
        return wording.tone(self.gate) if self.gate else ""

    @property
    def axis(self) -> charts.Axis:
        """Places all that the row's gauge shows, in percent of its width."""
        metric, limit = self.metric, self.gate.limit if self.gate else None
        shown = [metric.value, metric.low, metric.high, self.change.before if self.change else None]
        places = [place for place in shown if place is not None]
        places += self.published.values.values() if self.published else []
        if limit:
            places += limit.bounds
        elif metric.unit == "rate":
            places += [0, 1]  # with no limit to zoom in on, neighbouring rates share a scale
        margin = max(max(places) - min(places), 0.02) * (0.2 if limit else 0.04)
        return charts.Axis([min(places) - margin, max(places) + margin], 0, 100)


class PageSection(NamedTuple):
    """One dimension's part of the page."""

    name: str
    section: Section
    rows: list[Row]
    skipped: dict[str, list[str]]  # the metrics that cannot apply, by reason
    panels: list[Panel]
    curves: list[Chart]
    examples: list[Item]

    @property
    def tone(self) -> str:
        return min((row.tone for row in self.rows), key=_TONES.index, default="")


def report_page(results: Results, thumbnails: Mapping[str, str] | None = None) -> str:
    """Render report.html. `thumbnails` are those of an earlier page of the same run."""
    parts = [_page_section(results, name, section) for name, section in results.sections.items()]
    return render(
        "report.html",
        results=results,
        parts=parts,
        thumbnails=Thumbnails(len(parts) * examples.EXAMPLES_PER_SECTION, thumbnails),
        replays=any(item.trace and item.trace.spans for part in parts for item in part.examples),
        config=toml_export.as_toml(results.settings),
    )


def _page_section(results: Results, section_name: str, section: Section) -> PageSection:
    rows, metrics = [], examples.metrics_of(results, section_name)
    for key, metric in metrics.items():
        name = f"{section_name}.{key}"
        gate, change = results.gates.get(name), against_baseline.change_of(results, name)
        judged = gate if gate and gate.status in ("pass", "fail") else None
        if not metric.skip:
            rows.append(Row(name, key, metric, judged, change, published(results, name)))
    return PageSection(
        section_name,
        section,
        sorted(rows, key=lambda row: _TONES.index(row.tone)),
        wording.grouped((key, metric.skip) for key, metric in metrics.items()),
        *dimension_charts.charts_of(results, section_name),
        examples.examples(results, section_name),
    )

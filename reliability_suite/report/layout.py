"""report.html: what goes where."""

from collections.abc import Mapping
from typing import NamedTuple

from reliability_suite.gates import Change, Gate, Metric
from reliability_suite.probes.items import Chart, Item, Section
from reliability_suite.report import against_baseline, dimension_charts, exhibits, repeating, wording
from reliability_suite.report.bars import Panel
from reliability_suite.report.pages import render
from reliability_suite.report.papers import Published, published
from reliability_suite.report.pictures import Album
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
    def gauge(self) -> exhibits.Gauge | None:
        return exhibits.gauge(
            self.metric,
            self.gate.limit if self.gate else None,
            self.change.before if self.change else None,
            self.published.values.values() if self.published else (),
        )


class Chapter(NamedTuple):
    """One dimension's part of the page."""

    name: str
    section: Section
    rows: list[Row]
    panels: list[Panel]
    curves: list[Chart]
    examples: list[Item]

    @property
    def tone(self) -> str:
        return min((row.tone for row in self.rows), key=_TONES.index, default="")


def report_page(results: Results, pictures: Mapping[str, str] | None = None) -> str:
    """`pictures` are those of an earlier page of the same run."""
    chapters = [_chapter(results, name, section) for name, section in results.sections.items()]
    return render(
        "report.html",
        results=results,
        chapters=chapters,
        album=Album(len(chapters) * exhibits.EXAMPLES_PER_SECTION, pictures),
        replays=any(item.trace for chapter in chapters for item in chapter.examples),
        config=repeating.as_toml(results.settings),
    )


def _chapter(results: Results, section_name: str, section: Section) -> Chapter:
    rows = []
    for key, metric in exhibits.metrics_of(results, section_name).items():
        name = f"{section_name}.{key}"
        gate, change = results.gates.get(name), against_baseline.change_of(results, name)
        judged = gate if gate and gate.status in ("pass", "fail") else None
        if not metric.skip:
            rows.append(Row(name, key, metric, judged, change, published(results, name)))
    return Chapter(
        section_name,
        section,
        sorted(rows, key=lambda row: _TONES.index(row.tone)),
        dimension_charts.panels(results, section_name),
        dimension_charts.curves(section, section_name),
        exhibits.examples(results, section_name),
    )

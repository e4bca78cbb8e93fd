"""Each dimension's charts, ready to draw."""

from collections.abc import Iterator

from reliability_suite.dimensions import registry
from reliability_suite.probes.charts import Bars, Chart, Metrics, metric_bars
from reliability_suite.probes.items import dimension_of
from reliability_suite.report.bars import Amount, Panel, panel
from reliability_suite.report.examples import metrics_of
from reliability_suite.results import Results

_TITLES = {"rate": "Rates", "difference": "Differences", "points": "Scores"}


def charts_of(results: Results, name: str) -> tuple[list[Panel], list[Chart]]:
    """A section's bar charts and line charts. Without bars of its own, it gets its metrics side by side."""
    section, draw = results.sections[name], registry()[dimension_of(name)].charts
    metrics = {
        key: metric
        for key, metric in metrics_of(results, name).items()
        if metric.value is not None and not metric.skip
    }
    own = list(draw(section.items, metrics)) if draw and section.items else []
    bars = [chart for chart in own if isinstance(chart, Bars) and chart.values] or _by_unit(metrics)
    panels = [
        panel(title, {label: Amount.of(value) for label, value in values.items()}, reach)
        for title, values, reach in bars
    ]
    return panels, [*(chart for chart in own if isinstance(chart, Chart)), *section.charts]


def _by_unit(metrics: Metrics) -> Iterator[Bars]:
    for unit in dict.fromkeys(metric.unit for metric in metrics.values()):
        keys = [key for key, metric in metrics.items() if metric.unit == unit]
        yield metric_bars(_TITLES.get(unit, "Means"), metrics, keys, reach=0.1 if unit == "rate" else 0)

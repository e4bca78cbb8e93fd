"""Charts as data, for the report to draw."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pydantic import BaseModel

from reliability_suite.gates import Metric

Metrics = Mapping[str, Metric]  # by their names within a section


class Chart(BaseModel):
    """A line chart."""

    title: str
    x: str  # this and the next name the axes
    y: str
    lines: dict[str, list[tuple[float, float]]]


class Bars(NamedTuple):
    """A bar chart of metrics, with their intervals, or of plain shares."""

    title: str
    values: Mapping[str, Metric | float]
    reach: float = 1  # the axis goes at least this far


def metric_bars(
    title: str, metrics: Metrics, keys: Iterable[str], ending: str = "", reach: float = 1
) -> Bars:
    """Those of the metrics that have a value, each labelled by its key without `ending`."""
    labelled = {key.removesuffix(ending).replace("_", " "): metrics[key] for key in keys if key in metrics}
    return Bars(title, labelled, reach)

"""What a metric is, and one measurement of it."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from reliability_suite.gates.changes import DEFAULT_TOLERANCE
from reliability_suite.gates.limits import Limit
from reliability_suite.sampling import Signal

Unit = Literal["rate", "difference", "words", "steps", "points", "amount"]


@dataclass(frozen=True)
class MetricSpec:
    meaning: str
    default: Limit | None = None
    unit: Unit = "rate"
    excusable: bool = True  # if not, a miss means a broken model, whatever the baseline did
    rule_out: float = DEFAULT_TOLERANCE  # at most 1.5 times the change that the release profile detects
    needs: Signal | None = None  # for a model that does not record this, the metric is skipped


class Metric(BaseModel):
    value: float | None
    low: float | None
    high: float | None
    n: int
    unit: Unit
    meaning: str
    void: str | None = None  # why the value says nothing about the model; no gate passes on it
    skip: str | None = None  # why the metric cannot apply; its gate is listed as not measured
    excusable: bool = True
    worst: list[str] = []  # item ids, the worst first


def invalid_rate(meaning: str) -> MetricSpec:
    """The share of unreadable replies. Too many mean a broken model, which no baseline excuses."""
    return MetricSpec(meaning, Limit(max=0.02), excusable=False)

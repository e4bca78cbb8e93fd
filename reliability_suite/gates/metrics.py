"""A metric: its definition, one measurement of it, and its change from a baseline's."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from reliability_suite.gates.limits import Limit
from reliability_suite.sampling import Signal

DEFAULT_TOLERANCE = 0.01
ROUNDING = 1e-12

Worse = Literal["higher", "lower", "further from zero", "either way"]


class Change(BaseModel):
    before: float | None  # the baseline's replies, scored again by this version
    after: float | None
    n: int
    worse: Worse | None = None  # None for a metric without a gate
    # Any but "steady" is significant, and beyond the tolerance. "moved" is for a metric without a gate.
    verdict: Literal["regressed", "improved", "moved", "steady"] = "steady"
    tolerance: float = DEFAULT_TOLERANCE
    p: float | None = None  # uncorrected; None for a change within the tolerance
    detectable: float | None = None  # the smallest change found four times in five; None if there is none
    # The next three are for a gate that misses its limit. They decide whether the baseline excuses that.
    own: float | None = None  # the baseline's value on all its items
    no_excuse: str | None = None  # why the baseline excuses nothing here
    bounds: tuple[float, float] | None = None  # one-sided 95%, of after less before; None on the full sample
    broken: list[str] = []  # ids of items that were right and no longer are, the worst first
    mended: list[str] = []


Unit = Literal["rate", "difference", "words", "steps", "points", "amount"]


@dataclass(frozen=True)
class MetricSpec:
    meaning: str
    default: Limit | None = None
    unit: Unit = "rate"
    excusable: bool = True  # if not, a miss means a broken model, whatever the baseline did
    rule_out: float = DEFAULT_TOLERANCE  # at most 1.5 times the change that the release profile detects
    needs: Signal | None = None  # for a model that does not record this, the metric is skipped
    no_default_in_blocks: str | None = None  # why `default` does not hold for a block-diffusion model


class Metric(BaseModel):
    value: float | None
    low: float | None
    high: float | None
    n: int
    unit: Unit
    meaning: str
    void: str | None = None  # why the value says nothing about the model; no gate passes on it
    skip: str | None = None  # why the metric cannot apply; its gate is listed as not measured
    no_default: str | None = (
        None  # why its default limit cannot apply; a user's limit and a baseline still do
    )
    excusable: bool = True
    worst: list[str] = []  # item ids, the worst first

    @property
    def why_skipped(self) -> str | None:
        """For a gate whose status is `skipped`."""
        return self.skip or self.no_default


def invalid_rate(meaning: str) -> MetricSpec:
    """The share of unreadable replies. Too many mean a broken model, which no baseline excuses."""
    return MetricSpec(meaning, Limit(max=0.02), excusable=False)

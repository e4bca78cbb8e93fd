"""How a metric differs from a baseline's, on the items that the two runs share."""

from typing import Literal

from pydantic import BaseModel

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

"""When a failure on part of the sample is certain enough to stop for."""

import math

from reliability_suite.gates import Change, Gate, Metric

LOOKS = 10
_STRICTNESS = 3.5 / 1.96  # 3.5 standard errors, from a 95% interval


def sizes_at_looks(size: int, stride: int) -> list[int]:
    return [min(size, stride * math.ceil(size * look / LOOKS / stride)) for look in range(1, LOOKS + 1)]


def settled(
    gate: Gate, metric: Metric, share: float, change: Change | None = None, baseline: Metric | None = None
) -> bool:
    """`share` of the run's items are in. `baseline` is its metric on all of its own."""
    outcome = gate.judged(metric, change)
    if outcome.status != "fail":
        return False
    if outcome.regressed or share >= 1:
        return True
    value, low, high, limit = metric.value, metric.low, metric.high, gate.limit
    if metric.void or value is None or low is None or high is None:
        return False
    if baseline and not gate.refusal(metric, baseline.value, change.no_excuse if change else None):
        return False  # a known failure, which the rest of the sample may yet excuse
    assert limit
    # The items still to come matter less and less: the finite-population correction.
    stretch = _STRICTNESS * math.sqrt(1 - share)
    too_high = limit.max is not None and value - stretch * (value - low) > limit.max
    return too_high or (limit.min is not None and value + stretch * (high - value) < limit.min)

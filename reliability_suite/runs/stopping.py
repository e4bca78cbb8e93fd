"""Early stopping: decoding in stages, until a failure on part of the sample is certain enough."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from reliability_suite.gates import Change, Gate, Metric
from reliability_suite.models import Request
from reliability_suite.probes.base import Analysis, Scorer, sources_of
from reliability_suite.sampling import Trace
from reliability_suite.tracking.comparison import ALPHA

if TYPE_CHECKING:
    from reliability_suite.runs.run import Run

LOOKS = 10
_STRICTNESS = 3.5 / 1.96  # 3.5 standard errors, from a 95% interval


def until_settled(run: "Run", traces: Mapping[Request, Trace]) -> Iterator[Sequence[Request]]:
    """The requests, a tenth of a probe at a time. `traces` must have each stage before the next is taken."""
    requests, cases = run.requests, run.evaluator.cases
    by_cost = sorted(requests, key=lambda probe: sum(request.decoding.steps for request in requests[probe]))
    analyses = [scorer for scorer in run.evaluator.needed if isinstance(scorer, Analysis)]
    for look in range(LOOKS):
        for turn, probe in enumerate(by_cost, start=1):
            asked = requests[probe][: sizes_at_looks(len(requests[probe]), cases[probe].stride)[look]]
            yield asked
            if (look, turn) == (LOOKS - 1, len(by_cost)):
                return  # nothing is left to save
            run.score_probe(probe, [traces[request] for request in asked])
            ready = [
                each for each in analyses if probe in each.sources and {*each.sources} <= {*by_cost[:turn]}
            ]
            for analysis in ready:
                run.derive(analysis)
            if failures := _settled_failures(run, [probe, *ready], len(asked) / len(requests[probe])):
                run.evidence.stopped = failures
                return


def _settled_failures(run: "Run", scorers: Sequence[Scorer], share: float) -> list[str]:
    evidence, gates, baseline = run.evidence, run.evaluator.gates, run.evaluator.baseline
    read = (each.name for scorer in scorers for each in (scorer, *sources_of(scorer)))
    evidence.baseline = run.compared({name: evidence.sections[name] for name in read}, ALPHA / LOOKS)
    changes = evidence.baseline.changes if evidence.baseline else {}
    return [
        name
        for scorer in scorers
        for name in scorer.metrics
        if name in gates
        and settled(
            gates[name],
            evidence.metrics[name],
            share,
            changes.get(name),
            baseline.own(name) if baseline else None,
        )
    ]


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

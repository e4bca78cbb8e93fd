"""A paired comparison of every metric, clustered by image and corrected for their number."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from reliability_suite.gates import Change, Gate, Metric
from reliability_suite.gates.metrics import DEFAULT_TOLERANCE, ROUNDING, Worse
from reliability_suite.probes.base import Measurement, sources_of
from reliability_suite.results import Comparison
from reliability_suite.stats.paired import PairedTest
from reliability_suite.tracking.pairing import decoding_differences, shared_ids
from reliability_suite.tracking.rescoring import Ids, RescoredRun
from reliability_suite.verdict import uncompared

ALPHA = 0.05  # the chance of any false regression in one run
ABSENT = "the baseline has none of its items"
_FLIPS_KEPT = 20


class Pair(NamedTuple):
    """One metric of two runs, on the items that they share."""

    name: str
    section: str
    before: Measurement
    after: Measurement


def compare(
    before: RescoredRun, after: RescoredRun, gates: Mapping[str, Gate], alpha: float = ALPHA
) -> Comparison:
    """`gates` are those that can regress. The other metrics are a family of their own, and can only move."""
    ids = shared_ids(before, after)
    reasons: dict[str, str] = {}
    found = list(pairs(before, after, ids, reasons))
    others = sum(pair.name not in gates for pair in found)
    changes = {
        pair.name: change(pair, gates.get(pair.name), alpha / (len(gates) if pair.name in gates else others))
        for pair in found
    }
    for pair in found:
        limit = gates[pair.name].limit if pair.name in gates else None
        metric = after.evidence.metrics.get(pair.name)
        if limit and metric and metric.value is not None and not limit.admits(metric.value):
            _weigh_excuse(changes[pair.name], pair, before, after, ids)
    replies: dict[str, dict[str, str]] = {}
    for pair in found:
        if named := {*changes[pair.name].broken, *changes[pair.name].mended}:
            replies.setdefault(pair.section, {}).update(
                {item.id: item.reply for item in pair.before.items if item.id in named}
            )
    measured = [
        name for name in gates if name in after.evidence.metrics and not after.evidence.metrics[name].skip
    ]
    return Comparison(
        source=before.name,
        subject=before.evidence.subject,
        step=before.evidence.step,
        shared={name: len(shared) for name, shared in ids.items()},
        changes=changes,
        not_compared={name: reasons.get(name, ABSENT) for name in measured if name not in changes},
        decoding=decoding_differences(before, after),
        replies=replies,
    )


def _weigh_excuse(found: Change, pair: Pair, before: RescoredRun, after: RescoredRun, ids: Ids) -> None:
    """Add what decides whether the baseline excuses a missed limit."""
    own, sections = before.own(pair.name), after.evidence.sections
    found.own = own.value if own else None
    read = [probe.name for probe in sources_of(after.scorers[pair.section])]
    lacking = uncompared({name: (len(ids[name]), len(sections[name].items)) for name in read})
    found.no_excuse = lacking[0] if lacking else before.broken(pair.name)
    # Settings can make a full sample small, so the baseline's size counts too.
    if any(
        len(sections[name].items) < max(sections[name].full_size, len(before.items(name))) for name in read
    ):
        assert found.before is not None and found.after is not None
        shift = found.after - found.before
        margin = PairedTest(pair.before.sums[pair.name], pair.after.sums[pair.name]).margin()
        found.bounds = shift - margin, shift + margin


def pairs(
    before: RescoredRun,
    after: RescoredRun,
    ids: Ids,
    reasons: dict[str, str],
    only: Collection[str] | None = None,
) -> Iterator[Pair]:
    """A metric that cannot be compared is put in `reasons`."""
    for section, scorer in after.scorers.items():
        if only is not None and scorer.metrics.keys().isdisjoint(only):
            continue
        if not scorer.rescorable:
            reasons |= dict.fromkeys(scorer.metrics, "a run keeps too little to score it again")
        old, new = before.measure(scorer, ids), after.measure(scorer, ids)
        if old is None or new is None:
            continue
        for name in new.metrics if only is None else new.metrics.keys() & set(only):
            if reason := scorer.incomparable(name, before.evidence, after.evidence) or _obstacle(
                name, (before, old), (after, new)
            ):
                reasons[name] = reason
            else:
                yield Pair(name, section, old, new)


def _obstacle(name: str, *sides: tuple[RescoredRun, Measurement]) -> str | None:
    for side, (run, found) in zip(("the baseline", "this run"), sides, strict=True):
        stored, metric = run.evidence.metrics.get(name), found.metrics[name]
        if reason := (stored and stored.skip) or metric.skip or metric.void:
            return f"for {side}, {reason}"
        if metric.value is None or name not in found.sums:
            return "it has no paired test"
    return None


def change(pair: Pair, gate: Gate | None, alpha: float) -> Change:
    """`alpha` is this metric's share."""
    name, old, new = pair.name, pair.before.metrics[pair.name], pair.after.metrics[pair.name]
    assert old.value is not None and new.value is not None
    bounded = new.unit in ("rate", "difference")
    scale = 1 if bounded else max(1, abs(old.value))
    worse, tolerance = (direction(gate, new), gate.tolerance) if gate else (None, DEFAULT_TOLERANCE * scale)
    sides = 2 if worse in (None, "either way") else 1
    test = PairedTest(pair.before.sums[name], pair.after.sums[name])
    detectable = test.detectable(alpha / sides)
    found = Change(
        before=old.value,
        after=new.value,
        n=new.n,
        worse=worse,
        tolerance=tolerance,
        detectable=None if detectable is None or (bounded and detectable > 1) else max(tolerance, detectable),
    )
    worsening = badness(new.value, worse) - badness(old.value, worse)
    if abs(worsening) > tolerance + ROUNDING:
        found.p = sides * test.p(abs(worsening), alpha / sides)
        if found.p <= alpha:
            found.verdict = (
                "moved" if not worse else "regressed" if worsening > 0 or sides == 2 else "improved"
            )
    if found.verdict != "steady":
        found.broken, found.mended = (
            _flipped(pair, pair.after, pair.before),
            _flipped(pair, pair.before, pair.after),
        )
    return found


def direction(gate: Gate, metric: Metric) -> Worse:
    assert gate.limit
    if metric.unit == "difference":
        return "further from zero"
    if gate.limit.max is None:
        return "lower"
    return "higher" if gate.limit.min is None else "either way"


def badness(value: float, worse: Worse | None) -> float:
    return abs(value) if worse == "further from zero" else -value if worse == "lower" else value


def _flipped(pair: Pair, faulty: Measurement, other: Measurement) -> list[str]:
    """Items that count against the metric on one side only. Some flip with the same reply, as by drifting."""
    also = set(other.faulty[pair.name])
    faults = {item.id: item.fault for item in other.items}
    differ = {item.id for item in faulty.items if item.fault != faults[item.id]}
    return [item for item in faulty.faulty[pair.name] if item not in also and item in differ][:_FLIPS_KEPT]

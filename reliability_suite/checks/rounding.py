"""Telling rounding from a fault: how far two traces' scores lie apart, and whether a near tie parted them."""

import math
from itertools import count

import numpy as np

from reliability_suite.models import Model
from reliability_suite.sampling import ResolvedDecoding, Trace

# How far rounding may move a logprob. benchmarks/half_precision.py measures what lies behind these.
IN_FLOAT32 = 0.01
IN_HALF = {"bfloat16": 1.0, "float16": 0.25}  # only for a model that float32 arithmetic cannot run

Commits = dict[int, int]  # tokens by position


def in_half_precision(model: Model) -> bool:
    return model.options.dtype in IN_HALF


def distance(first: Trace, second: Trace) -> float:
    """The largest difference in a watched score, over the steps before the two replies part ways."""
    largest = 0.0
    for left, right in zip(first.scores, second.scores, strict=False):
        if _written(first, left.step) != _written(second, right.step):
            break
        if left.positions != right.positions:
            return math.inf
        ours, theirs = np.array(left.log_probs), np.array(right.log_probs)
        apart = ours != theirs  # a banned token is -inf in both
        largest = max(largest, float(np.abs(ours[apart] - theirs[apart]).max(initial=0)))
        if first.revisions is not None:  # its later steps rest on samples that the trace does not hold
            break
    return largest


def _written(trace: Trace, step: int) -> Commits:
    commits = zip(trace.token_ids, trace.commit_step, strict=True)
    return {place: token for place, (token, when) in enumerate(commits) if when is not None and when < step}


def parting(
    ours: Trace, theirs: Trace, decoding: ResolvedDecoding, tolerance: float
) -> tuple[int, bool | None]:
    """The first step whose commits differ, and whether rounding could have turned ours into theirs.

    That is None where our trace lacks the scores that decide it. `ours` must watch their tokens.
    """
    last = max(filter(None, (*ours.commit_step, *theirs.commit_step)), default=0)
    for step in count():
        mine, other = (
            dict(_written(each, step + 1).items() - _written(each, step).items()) for each in (ours, theirs)
        )
        if mine != other or step > last:
            break
    if mine != other and _in_a_cut_block(ours, {*mine, *other}, decoding):
        return step, None
    scores = next((scores for scores in ours.scores if scores.step == step), None)
    if mine == other or scores is None or not other.keys() <= {*scores.positions}:
        return step, False
    if decoding.threshold is None and len(mine) != len(other):
        return step, False
    if decoding.temperature or decoding.eos_penalty or decoding.top_p < 1:
        return step, None

    own = {place: math.log(ours.confidence[place] or 0) for place in mine}
    given = {place: scores.at(place)[ours.watched.index(token)] for place, token in other.items()}
    if any(own[place] - given[place] > tolerance for place in own.keys() & given.keys()):
        return step, False
    if own.keys() == given.keys():
        return step, True
    if decoding.order != "confidence":
        return step, False if decoding.order == "left_to_right" else None
    if max(_order_margins(own, given, decoding.threshold)) <= tolerance:
        return step, True
    return step, None if decoding.top_k else False  # it ranks by the share of the top k


def _in_a_cut_block(trace: Trace, places: set[int], decoding: ResolvedDecoding) -> bool:
    """A last block may reach past the reply's length, and no trace shows what was committed there."""
    end = max(len(trace.token_ids), decoding.length)
    return end - (trace.block_offset + end) % decoding.block_length <= min(places) < end


def _order_margins(own: dict[int, float], given: dict[int, float], threshold: float | None) -> list[float]:
    """A position that only one side commits changed places with another, or crossed the threshold."""
    dropped = [_log_odds(own[place]) for place in own.keys() - given.keys()]
    added = [_log_odds(given[place]) for place in given.keys() - own.keys()]
    bar = [] if threshold is None else [_log_odds(math.log(threshold))]
    return [
        *(odds - max(added + bar) for odds in dropped),
        *(min(dropped + bar) - odds for odds in added),
    ]


def _log_odds(log_prob: float) -> float:
    """Rounding moves these as far as it moves logits, while the logprobs of sure tokens are all near 0."""
    return log_prob - math.log(max(-math.expm1(log_prob), 1e-15))

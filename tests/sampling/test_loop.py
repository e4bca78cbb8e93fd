import math
from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from reliability_suite.errors import ModelError
from reliability_suite.sampling import Decoding, ResolvedDecoding
from reliability_suite.sampling.loop import Denoiser, DenoisingLoop, SpecialTokens
from reliability_suite.sampling.policy import CommitPolicy
from reliability_suite.sampling.text import Detokenizer

MASK = 5
ORDERS = ["confidence", "margin", "entropy", "random", "left_to_right"]


class Scripted(Denoiser):
    """Logits [rows, L, 6], plus `context` times a term that depends on what the row has committed."""

    def __init__(self, logits, context=0.0):
        self.logits, self.context = logits, context
        self.passes = self.positions_scored = 0

    def states(self, window, start, rows):
        self.passes += 1
        wobble = torch.sin(window.sum(1)[:, None, None] * torch.arange(1.0, 7.0))
        return self.logits[rows] + self.context * wobble

    def head(self, states):
        self.positions_scored += len(states)
        return states


def chances(*positions):
    """One row, from each position's leading probabilities."""
    return Scripted(torch.tensor([[[*top, *[0.0] * (6 - len(top))] for top in positions]]).log())


def noise(rows, length, seed=0):
    logits = 2 * torch.randn(rows, length, 6, generator=torch.Generator().manual_seed(seed))
    logits[..., MASK] = -50
    return logits


def decode(denoiser, seeds=None, watch=(), **fields):
    rows, length, size = denoiser.logits.shape
    defaults = Decoding(length=length, order="confidence", schedule="even")
    policy = CommitPolicy(ResolvedDecoding.of(Decoding(**fields), defaults))
    special, watch = SpecialTokens(size, mask_id=MASK, eos_id=4), torch.tensor(watch, dtype=torch.long)
    record = DenoisingLoop(denoiser, special, policy, watch).run(seeds or range(rows))
    return record.traces(Detokenizer(lambda ids: "".join(map(str, ids)), {4}))


def commits_per_step(trace):
    return [trace.commit_step.count(step) for step in range(1, trace.steps + 1)]


@pytest.mark.parametrize(
    ("length", "fields", "expected"),
    [
        (12, {"steps": 5}, [3, 3, 2, 2, 2]),
        (3, {"steps": 5}, [1, 1, 1]),
        (16, {"steps": 6, "block_length": 8}, [3, 3, 2, 3, 3, 2]),
        (16, {"schedule": "timestep"}, [0, *[1] * 14, 2]),
        (128, {"schedule": "timestep", "steps": 64}, [1, *[2] * 62, 3]),
        (13, {"schedule": "timestep", "steps": 5}, [2, 2, 2, 3, 4]),
        (8, {"schedule": "timestep", "steps": 128}, [*[0] * 121, *[1] * 6, 2]),
        (16, {"schedule": "shift", "shift": 0.33, "steps": 8}, [5, 4, 2, 1, 1, 1, 1, 1]),
        (15, {"schedule": "shift", "shift": 0.33, "steps": 8}, [5, 3, 2, 1, 1, 1, 1, 1]),
    ],
)
def test_schedules(length, fields, expected):
    (trace,) = decode(Scripted(noise(1, length)), **fields)
    assert commits_per_step(trace) == expected


@pytest.mark.parametrize(
    ("order", "expected"),
    [("confidence", [2, 1, 3]), ("margin", [1, 2, 3]), ("entropy", [3, 2, 1]), ("left_to_right", [1, 2, 3])],
)
def test_orders(order, expected):
    denoiser = chances([0.55, 0.15, 0.15, 0.15], [0.6, 0.3, 0.1], [0.51, 0.49])
    (trace,) = decode(denoiser, order=order)
    assert trace.commit_step == expected
    assert trace.confidence == pytest.approx([0.55, 0.6, 0.51])


def test_ties_go_to_the_leftmost_position_and_the_lowest_token():
    (trace,) = decode(chances(*[[0, 0.5, 0.5]] * 4))
    assert (trace.commit_step, trace.token_ids) == ([1, 2, 3, 4], [1, 1, 1, 1])


def test_positions_that_would_round_to_certainty_keep_their_order():
    denoiser = chances([1, 1e-9], [1, 1e-11])
    denoiser.logits = denoiser.logits.bfloat16()
    (trace,) = decode(denoiser)
    assert trace.commit_step == [2, 1]
    assert trace.confidence[0] < trace.confidence[1] < 1


@pytest.mark.parametrize("cut", [{"top_k": 2}, {"top_p": 0.55}])
def test_a_cut_changes_the_order_but_not_the_confidence(cut):
    positions = [0.52, 0.48], [0.4, 0.2, 0.15, 0.15, 0.1]
    assert decode(chances(*positions))[0].commit_step == [1, 2]
    (trace,) = decode(chances(*positions), **cut)
    assert trace.commit_step == [2, 1]
    assert trace.confidence == pytest.approx([0.52, 0.4])


def test_tokens_that_tie_with_the_kth_stay():
    (trace,) = decode(chances([0.4, 0.2, 0.2, 0.2], [0.52, 0.48]), top_k=2)
    assert trace.commit_step == [2, 1]


def test_a_threshold_commits_more_and_finishes_early():
    denoiser = chances([0.95, 0.05], [0.6, 0.4], [0.99, 0.01], [0.7, 0.3])
    (trace,) = decode(denoiser, threshold=0.9)
    assert (trace.commit_step, trace.steps, denoiser.passes) == ([1, 3, 1, 2], 3, 3)


def test_a_predicted_mask_leaves_its_position_open():
    (trace,) = decode(chances([0.9, 0.1], [0.4, 0, 0, 0, 0, 0.6]))
    assert (trace.token_ids, trace.commit_step, trace.confidence[1]) == ([0, MASK], [1, None], None)


def test_the_head_runs_on_open_positions_only_and_empty_steps_are_skipped():
    denoiser = Scripted(noise(1, 8))
    decode(denoiser, schedule="timestep", steps=128)
    assert (denoiser.passes, denoiser.positions_scored) == (7, 8 + 7 + 6 + 5 + 4 + 3 + 2)
    denoiser = Scripted(noise(1, 4))
    decode(denoiser, block_length=2)
    assert denoiser.positions_scored == 2 + 1 + 2 + 1


def test_watched_scores_cover_every_open_position_until_its_commit():
    (trace,) = decode(chances([0.6, 0.4], [0.9, 0.1], [0.2, 0.8]), watch=[1, 0], schedule="timestep")
    assert [(scores.step, scores.positions) for scores in trace.scores] == [(2, [0, 1, 2]), (3, [0, 2])]
    assert trace.scores[1].log_probs[1] == pytest.approx([math.log(0.8), math.log(0.2)])


def test_sampling_follows_the_tempered_distribution():
    denoiser = chances([0.6, 0.3, 0.1])
    denoiser.logits = denoiser.logits.expand(3000, -1, -1)
    traces = decode(denoiser, temperature=0.5, top_k=2)
    drawn = Counter(trace.token_ids[0] for trace in traces)
    assert drawn.keys() == {0, 1}
    assert drawn[0] / 3000 == pytest.approx(0.36 / 0.45, abs=0.025)
    assert {round(trace.confidence[0], 5) for trace in traces} == {0.6, 0.3}


@pytest.mark.parametrize("schedule", ["even", "timestep"])
def test_the_random_order_favours_no_position(schedule):
    traces = decode(Scripted(noise(1, 4).expand(2000, -1, -1)), order="random", schedule=schedule)
    assert torch.tensor([t.commit_step for t in traces]).float().mean(0).tolist() == pytest.approx(
        [2.5] * 4, abs=0.1
    )


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_logits_that_are_not_numbers_are_an_error(bad):
    logits = noise(2, 3)
    logits[1, 2, 3] = bad
    with pytest.raises(ModelError, match="NaN or infinite"):
        decode(Scripted(logits))


@st.composite
def decodings(draw):
    blocks, order = draw(st.integers(1, 3)), draw(st.sampled_from(ORDERS))
    schedule = draw(st.sampled_from(["even", "timestep", "shift"]))
    block_length = draw(st.integers(1, 5))
    return {
        "length": blocks * block_length,
        "block_length": block_length,
        "steps": blocks * draw(st.integers(1, 6)),
        "order": order,
        "schedule": schedule,
        "shift": draw(st.sampled_from([0.33, 3.0])) if schedule == "shift" else None,
        "threshold": None if order == "left_to_right" else draw(st.sampled_from([None, 0.6])),
        "temperature": draw(st.sampled_from([0.0, 1.0])),
        "top_k": draw(st.sampled_from([0, 1, 3])),
        "top_p": draw(st.sampled_from([1.0, 0.8])),
        "eos_penalty": draw(st.sampled_from([0.0, 2.0])),
    }


@given(decodings(), st.integers(0, 99))
def test_a_reply_does_not_depend_on_its_batch_mates_or_on_being_watched(fields, seed):
    logits = noise(3, fields["length"], seed)
    together = decode(Scripted(logits, context=1), [7, 8, 9], watch=[0], **fields)
    for row, trace in enumerate(together):
        (alone,) = decode(Scripted(logits[row : row + 1], context=1), [7 + row], **fields)
        assert (alone.token_ids, alone.commit_step, alone.steps) == (
            trace.token_ids,
            trace.commit_step,
            trace.steps,
        )
        assert alone.confidence == pytest.approx(trace.confidence)


@given(decodings(), st.integers(0, 99))
def test_every_position_is_filled_block_after_block(fields, seed):
    (trace,) = decode(Scripted(noise(1, fields["length"], seed), context=1), **fields)
    size = fields["block_length"]
    blocks = [trace.commit_step[first : first + size] for first in range(0, fields["length"], size)]
    assert MASK not in trace.token_ids
    assert max(trace.commit_step) == trace.steps <= fields["steps"]
    assert all(max(blocks[i]) < min(blocks[i + 1]) for i in range(len(blocks) - 1))

"""Our Dream-VL against what the authors' code decodes from the same tiny checkpoint."""

import json

import pytest

from reliability_suite import Decoding, load_model
from tests.support import CONFORMANCE, DEVICES, needs_gpu

FOLDER = CONFORMANCE / "dream-vl"
CASES = json.loads((FOLDER / "cases.json").read_text())["cases"]
each_case = pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])


@pytest.fixture(scope="module", params=DEVICES)
def model(request, tiny_dream_vl):
    return load_model(tiny_dream_vl, device=request.param, dtype="float32")


def request_of(case):
    return FOLDER / case["image"], case["prompt"]


def assert_matches(trace, case):
    assert trace.token_ids == case["final_ids"]
    assert trace.commit_step == case["commit_step"]
    assert trace.confidence == pytest.approx(case["confidence"], abs=2e-4)
    assert trace.steps == case["steps_run"]


@each_case
def test_alone(model, case):
    (trace,) = model.generate([request_of(case)], Decoding(**case["decoding"]))
    assert_matches(trace, case)


@each_case
def test_in_a_mixed_batch(model, case):
    traces = model.generate([request_of(other) for other in CASES], Decoding(**case["decoding"]))
    assert_matches(traces[CASES.index(case)], case)


@each_case
def test_prompt_ids(model, case):
    ids = model.tokenizer.prompt_ids(case["prompt"], None)
    slot = ids.index(model.config.image_token_id)
    assert ids[:slot] + ids[slot : slot + 1] * case["image_tokens"] + ids[slot + 1 :] == case["prompt_ids"]


@each_case
def test_watched_scores_are_the_first_steps_log_probabilities(model, case):
    watch = sorted({token for top in case["first_step_top_ids"] for token in top})
    (trace,) = model.generate([request_of(case)], Decoding(**case["decoding"]), watch=watch)
    assert_matches(trace, case)
    first = trace.scores[0]
    assert first.positions == list(range(len(case["final_ids"])))
    expected = zip(case["first_step_top_ids"], case["first_step_top_logprobs"], strict=True)
    for recorded, (ids, log_probs) in zip(first.log_probs, expected, strict=True):
        assert [recorded[watch.index(token)] for token in ids] == pytest.approx(log_probs, abs=2e-4)


@needs_gpu
def test_the_default_on_a_gpu_is_bfloat16(tiny_dream_vl):
    model = load_model(tiny_dream_vl)
    (trace,) = model.generate([request_of(CASES[0])], Decoding(length=8))
    assert (model.options.device, model.options.dtype) == ("cuda", "bfloat16")
    assert sorted(trace.commit_step) == [2, 3, 4, 5, 6, 7, 8, 8]

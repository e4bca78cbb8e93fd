"""Every family against what its authors' code decodes from the same tiny checkpoint."""

import json
from functools import cache

import pytest
from PIL import Image

from reliability_suite import Decoding, load_model
from reliability_suite.models.base import IMAGE
from reliability_suite.models.description import Description
from tests.support import BLOCK_FAMILIES, CONFORMANCE, DEVICES, FAMILIES

LOAD_OPTIONS = ("resolution", "fit", "template")
TOLERANCE = {"dream-vl": 2e-4, "dimple": 2e-4, "mmada": 5e-3} | dict.fromkeys(BLOCK_FAMILIES, 2e-4)
NAMES = FAMILIES | BLOCK_FAMILIES
CASES = {name: json.loads((CONFORMANCE / name / "cases.json").read_text())["cases"] for name in NAMES}


def each_case(names):
    cases = [pytest.param(name, case, id=f"{name}-{case['id']}") for name in names for case in CASES[name]]
    return pytest.mark.parametrize(("name", "case"), cases)


@pytest.fixture(scope="module")
def loaded(tiny):
    return cache(lambda name, **options: load_model(tiny(name), dtype="float32", **options))


@pytest.fixture(params=DEVICES)
def model(request, loaded, name, case):
    options = {key: value for key, value in case["decoding"].items() if key in LOAD_OPTIONS}
    return loaded(name, device=request.param, **options)


def decoding_of(case):
    return Decoding(**{key: value for key, value in case["decoding"].items() if key not in LOAD_OPTIONS})


def request_of(name, case):
    return CONFORMANCE / name / case["image"], case["prompt"]


def assert_matches(trace, name, case):
    assert trace.token_ids == case["final_ids"]
    assert trace.commit_step == case["commit_step"]
    assert trace.confidence == pytest.approx(case["confidence"], abs=TOLERANCE.get(name, 5e-4))
    assert name not in BLOCK_FAMILIES or trace.text == case["text"].strip()
    assert trace.steps == case.get("steps_run", max(filter(None, case["commit_step"])))


@each_case(NAMES)
def test_alone(model, name, case):
    watch = sorted({token for top in case["first_step_top_ids"] for token in top})
    (trace,) = model.generate([request_of(name, case)], decoding_of(case), watch=watch)
    assert model.family == NAMES[name]
    assert_matches(trace, name, case)
    expected = zip(case["first_step_top_ids"], case["first_step_top_logprobs"], strict=True)
    for position, (ids, log_probs) in enumerate(expected):
        recorded = trace.first_scores(position)
        assert [recorded[token] for token in ids] == pytest.approx(log_probs, abs=TOLERANCE.get(name, 5e-4))


@each_case(NAMES)
def test_in_a_mixed_batch(model, name, case):
    """Beside another image and another prompt, one of them longer, so that rows are padded."""
    image, prompt = request_of(name, case)
    other = request_of(name, next(mate for mate in CASES[name] if mate["image"] != case["image"]))[0]
    traces = model.generate([(other, "?"), (image, prompt), (image, prompt * 2)], decoding_of(case))
    assert_matches(traces[1], name, case)


@each_case(NAMES)
def test_prompt_ids(model, name, case):
    image = Image.open(request_of(name, case)[0]).convert("RGB")
    rendered = model.render(image, case["prompt"])
    if name in BLOCK_FAMILIES:
        slot = rendered.ids.index(model.config.image_token_id)
        collapsed = [*rendered.ids[:slot], IMAGE, *rendered.ids[slot + rendered.image_tokens :]]
        assert rendered.image_tokens == case["image_tokens"]
        assert (collapsed if name == "diffusionvl" else rendered.ids) == case["prompt_ids"]
        return
    if name in ("dream-vl", "dimple"):
        stand_ins = [model.config.image_token_id] * rendered.image_tokens
    else:
        stand_ins = model.image_codes(image) if name == "mmada" else [IMAGE]
    slot = rendered.ids.index(IMAGE)
    assert rendered.image_tokens == case["image_tokens"]
    assert rendered.ids[:slot] + stand_ins + rendered.ids[slot + 1 :] == case["prompt_ids"]


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
@each_case(BLOCK_FAMILIES)
def test_without_the_cache(loaded, name, case, device):
    model = loaded(name, device=device, diffusion=Description(kv_cache=False))
    test_alone(model, name, case)
    test_in_a_mixed_batch(model, name, case)

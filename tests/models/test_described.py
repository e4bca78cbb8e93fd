"""The generic family decodes as a plain loop does, with less work, and has all that other families have."""

import pytest
import torch
from accelerate.utils import send_to_device

from reliability_suite import Decoding, load_model
from reliability_suite.data.images import ImageFile
from reliability_suite.models import Request
from reliability_suite.models.contrast import Dola, Vcd
from reliability_suite.models.families.block import _SdarPolicy
from reliability_suite.models.steering import Steering, SteeringPlan
from tests.models.described import ASKED, BLOCKS, MASK, assert_as_the_plain_loop, sees
from tests.support import DEVICES, SCENES, needs_gpu, needs_two_gpus

slow = pytest.mark.slow
INSIDE = BLOCKS | {"prompt_attention": "block", "reply_starts_block": False}
PATTERNS = {
    "causal prompt": BLOCKS,
    "inside the prompt's block": INSIDE,
    "shifted": INSIDE | {"shifted_logits": True},
    "shifted, new block": BLOCKS | {"prompt_attention": "block", "shifted_logits": True},
    "causal once finished": BLOCKS | {"finished_attention": "causal"},
    "causal once finished, shifted": INSIDE | {"finished_attention": "causal", "shifted_logits": True},
    "full prompt": BLOCKS | {"prompt_attention": "full"},
    "full": {"mask_token": MASK, "attention": "full"},
    "full reply": {
        "mask_token": MASK,
        "attention": "full",
        "prompt_attention": "causal",
        "shifted_logits": True,
    },
    "a block that reaches the image": INSIDE | {"block_length": 32},
    "no cache": INSIDE | {"shifted_logits": True, "kv_cache": False},
}


@pytest.fixture(scope="module")
def model(stock):
    return load_model(stock("qwen3_vl"), diffusion=INSIDE)


@pytest.mark.parametrize(
    "pattern", [pytest.param(name, marks=[] if name == "shifted" else slow) for name in PATTERNS]
)
def test_each_pattern_decodes_as_a_plain_loop(stock, pattern):
    assert_as_the_plain_loop(
        load_model(stock("qwen3_vl"), diffusion=PATTERNS[pattern]), PATTERNS[pattern], length=10
    )


@slow
@pytest.mark.parametrize("name", ["llava", "llava_next", "idefics3", "qwen2_5_vl", "internvl"])
def test_each_architecture_decodes_as_a_plain_loop(stock, name):
    assert_as_the_plain_loop(load_model(stock(name), diffusion=INSIDE), INSIDE)


@pytest.mark.parametrize(
    "fields",
    [
        {"temperature": 1.5, "top_k": 5},
        {"order": "random", "schedule": "timestep", "steps_per_block": 6},
        {"threshold": 0.1},
        {"steps_per_block": 1},
    ],
)
def test_a_reply_does_not_depend_on_its_batch(model, fields):
    decoding = Decoding(length=7, **fields)
    together = model.generate(ASKED, decoding)
    assert len({trace.block_offset for trace in together}) > 2
    for request, trace in list(zip(ASKED, together, strict=True))[::2]:
        (alone,) = model.generate([request], decoding)
        assert (alone.token_ids, alone.commit_step) == (trace.token_ids, trace.commit_step)


def test_an_images_blocks_are_computed_once_for_all_its_questions(stock):
    model, passes = load_model(stock("llava"), diffusion=BLOCKS, batch_size=2), []
    model.network.register_forward_pre_hook(
        lambda _, __, given: passes.append(given["input_ids"]) if "position_ids" in given else None,
        with_kwargs=True,
    )
    image = ImageFile.checked(SCENES[0])
    decodings = [model.resolve(Decoding(length=length)) for length in (4, 8)]
    requests = [Request(image, prompt, decoding) for _, prompt in ASKED for decoding in decodings]
    assert len(list(model.stream(requests))) == 4  # batches
    computed = sum(int((ids == model.config.image_token_id).sum()) for ids in passes)
    assert (model.image_encodings, computed) == (1, model.render(image.load(), "?").image_tokens)
    assert not model._prefixes._kept  # freed with the image


def test_a_step_computes_its_block_alone_and_at_first_the_one_before(model):
    widths = []
    with model.network.get_decoder().register_forward_pre_hook(
        lambda _, __, given: widths.append(given["inputs_embeds"].shape[1]), with_kwargs=True
    ):
        (trace,) = model.generate(ASKED[:1], Decoding(length=8))
    first = 4 - trace.block_offset
    assert widths[3:] == [4] * first + [8, 4, 4, 4] * ((trace.steps - first) // 4)
    assert trace.steps >= 8


def steering_at(model, position, strength=1.0):
    plan = SteeringPlan(
        checkpoint_hash=model.checkpoint_hash, position=position, strength=strength, heads=[(0, 1)]
    )
    return Steering(plan, torch.randn(1, model.sizes.head_size, generator=torch.Generator().manual_seed(0)))


@pytest.mark.parametrize("position", [0, 2])
def test_each_row_is_steered_at_its_own_position_while_that_is_masked(model, position):
    decoding, steered = Decoding(length=6), model.steered(steering_at(model, position, 3))
    plain, together = (variant.generate(ASKED, decoding, watch=[40, 41, 42]) for variant in (model, steered))
    for request, usual, trace in zip(ASKED, plain, together, strict=True):
        block_start = max(0, (position + trace.block_offset) // 4 * 4 - trace.block_offset)
        assert trace.steered.passes == trace.commit_step[position] - block_start
        assert trace.first_scores(position) != pytest.approx(usual.first_scores(position), abs=1e-3)
        (alone,) = steered.generate([request], decoding, watch=[40, 41, 42])
        assert trace.first_scores(position) == pytest.approx(alone.first_scores(position), abs=1e-4)


@slow
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("position", [0, 5])
@pytest.mark.parametrize("pattern", ["inside the prompt's block", "full reply"])
def test_head_gradients_match_finite_differences(stock, pattern, position, device):
    model = load_model(stock("qwen3_vl"), diffusion=PATTERNS[pattern], device=device, dtype="float32")
    decoding, words = Decoding(length=8), model.spelling("AB")
    request = Request(ImageFile.checked(SCENES[0]), "Is it red?", model.resolve(decoding), answers=("A", "B"))
    (readings,) = model.read_heads([request], position)

    def margin(strength):
        steered = model.steered(steering_at(model, position, strength))
        scores = steered.generate([(SCENES[0], "Is it red?")], decoding, watch=list(words))[0].first_scores(
            position
        )
        yes, no = (
            torch.tensor([scores[at] for at in words if words[at] == word]).logsumexp(0) for word in "AB"
        )
        return float(no - yes)

    slope = float(readings.gradients[0, 0, 1] @ steering_at(model, position).directions[0])
    assert (margin(0.01) - margin(-0.01)) / 0.02 == pytest.approx(slope, rel=0.02)


@pytest.mark.parametrize("pattern", ["inside the prompt's block", "shifted"])
def test_attention_on_the_image_is_the_networks_own(stock, pattern):
    described = PATTERNS[pattern]
    model = load_model(stock("llava"), diffusion=described)
    traces = model.generate(ASKED, Decoding(length=6, steps_per_block=1), attention=[1])
    model.network.set_attn_implementation("eager")
    for (image, prompt), trace in zip(ASKED, traces, strict=True):
        inputs = dict(model._inputs([image], [prompt]))
        start, first = inputs["input_ids"].shape[1], 4 - trace.block_offset
        reply = trace.token_ids[:first] + [model.special_tokens.mask_id] * 4  # at the second block's one step
        ids = torch.cat([inputs["input_ids"], torch.tensor([reply])], dim=1)
        places = range(ids.shape[1])
        hidden = torch.tensor(
            [[not sees(query, key, start, described) for key in places] for query in places]
        )
        inputs |= {"input_ids": ids, "attention_mask": -1e9 * hidden[None, None]}
        weights = model.network(**inputs, output_attentions=True).attentions[1][0].mean(0).detach()
        on_image = weights[
            start + first - described.get("shifted_logits", 0), ids[0] == model.config.image_token_id
        ]
        (layer,) = trace.attention
        assert len(layer.at_commit) == 6
        assert layer.at_commit[first][:2] == pytest.approx(
            [on_image.mean().item(), on_image.max().item()], abs=1e-5
        )
        assert layer.over_steps[first] == pytest.approx(layer.at_commit[first])


@pytest.mark.parametrize("method", [Vcd, Dola])
def test_a_contrast_changes_its_position_alone(model, method):
    decoding = Decoding(length=6, steps_per_block=1)
    plain, contrasted = (
        variant.generate(ASKED, decoding, watch=[40, 41, 42]) for variant in (model, method(model, 2))
    )
    for usual, trace in zip(plain, contrasted, strict=True):
        assert trace.first_scores(2) != pytest.approx(usual.first_scores(2), abs=1e-3)
        assert trace.first_scores(1) == pytest.approx(usual.first_scores(1), abs=1e-4)


def test_vcds_noisy_image_sees_the_blocks_that_were_written(stock, monkeypatch):
    model = load_model(stock("llava"), diffusion=BLOCKS)
    monkeypatch.setattr("reliability_suite.models.contrast.with_noise", lambda image, _: image)
    usual, contrasted = (
        variant.generate(ASKED, Decoding(length=8, steps_per_block=1)) for variant in (model, Vcd(model, 5))
    )
    assert [trace.token_ids for trace in contrasted] == [trace.token_ids for trace in usual]


def observed(model):
    decoding, steered = Decoding(length=6), model.steered(steering_at(model, 2))
    asked = [(steered, {"attention": [1]}), (Vcd(model, 2), {}), (Dola(model, 2), {})]
    return [trace for variant, more in asked for trace in variant.generate(ASKED[::3], decoding, **more)]


def assert_alike(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.token_ids, ours.steered) == (theirs.token_ids, theirs.steered)
        for layer, other in zip(ours.attention, theirs.attention, strict=True):
            torch.testing.assert_close(
                *(torch.tensor(part.at_commit) for part in (layer, other)), atol=1e-3, rtol=0
            )


@needs_gpu
def test_a_gpu_gives_the_traces_of_the_cpu(stock):
    on = {
        device: load_model(stock("qwen3_vl"), diffusion=INSIDE, device=device, dtype="float32")
        for device in ("cuda", "cpu")
    }
    assert_alike(*map(observed, on.values()))
    assert all(trace.steps for trace in observed(load_model(stock("qwen3_vl"), diffusion=INSIDE)))  # bfloat16


@needs_two_gpus
def test_two_gpus_give_the_traces_of_one(stock):
    whole, spread = (
        load_model(stock("llava"), diffusion=INSIDE, device="cuda:0", dtype="float32") for _ in "12"
    )
    decoder = spread.network.get_decoder()
    for part in (decoder.layers[1], decoder.norm, spread.network.lm_head):  # as accelerate would
        part.to("cuda:1").register_forward_pre_hook(
            lambda _, *inputs: send_to_device(inputs, "cuda:1", skip_keys=["cache", "past_key_values"]),
            with_kwargs=True,
        )
    assert {parameter.device.index for parameter in spread.network.parameters()} == {0, 1}
    assert_alike(observed(spread), observed(whole))


def test_sdar_gives_up_a_reply_that_ends_in_twenty_copies():
    rows = [[7] * 45, [*range(5), *[1, 2] * 20], [*range(7), *[1, 2] * 19], [*[7] * 44, 8]]
    goes_on = _SdarPolicy(None).goes_on(torch.tensor(rows), torch.ones(4, dtype=torch.bool))
    assert goes_on.tolist() == [False, False, True, True]

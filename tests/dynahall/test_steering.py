import json
import shutil
from pathlib import Path

import pytest
import torch
from PIL import Image

from reliability_suite import Decoding, load_model
from reliability_suite.common import demo
from reliability_suite.data.images import ImageFile
from reliability_suite.errors import ModelError, SettingsError
from reliability_suite.evaluation import evaluate
from reliability_suite.models import Request
from reliability_suite.models.contrast import Dola, Vcd
from reliability_suite.models.images import with_noise
from reliability_suite.models.local import Row
from reliability_suite.models.steering import Steering, SteeringPlan
from tests.gating.adapters import Demo
from tests.support import DEVICES, FAMILIES, SCENES, edit_weights, randomise

QUESTION = "Is there a star in the image?"
ASKED = [(scene, QUESTION + " " * index) for index, scene in enumerate(SCENES[:3])]
LETTERS = ("A", "B")


def steering_for(model, position=0, strength=1.0, heads=((0, 1), (1, 0))):
    plan = SteeringPlan(
        checkpoint_hash=model.checkpoint_hash, position=position, strength=strength, heads=heads
    )
    return Steering(
        plan, torch.randn(len(heads), model.config.head_size, generator=torch.Generator().manual_seed(0))
    )


def saved(steering, name="steering.safetensors"):
    Path(name).write_bytes(steering.as_file())
    return name


def first_margin(model, position, decoding):
    """Through the whole sampler, so that it is the margin that a reply really sees."""
    words = model.spelling(LETTERS)
    (trace,) = model.generate(ASKED[:1], decoding, watch=list(words))
    scores = trace.first_scores(position)
    yes, no = (
        torch.tensor([scores[token] for token in words if words[token] == word], dtype=float)
        for word in LETTERS
    )
    return float(no.logsumexp(0) - yes.logsumexp(0))


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("position", [0, 2])
@pytest.mark.parametrize("family", FAMILIES)
def test_head_gradients_match_finite_differences(tiny, family, position, device):
    model = load_model(tiny(family), device=device, dtype="float32")
    decoding = Decoding(length=4, prefix_cache=False, temperature=0)
    request = Request(ImageFile.checked(SCENES[0]), QUESTION, model.resolve(decoding), answers=LETTERS)
    (readings,) = model.read_heads([request], position)
    for head in ((0, 1), (model.config.num_hidden_layers - 1, 0)):
        gradient, size = readings.gradients[0][head], 0.02 * float(readings.outputs[0][head].norm())
        steering = steering_for(model, position, heads=[head])
        direction = torch.nn.functional.normalize(
            steering.directions[0] + 4 * gradient / gradient.norm(), dim=0
        )
        up, down = (
            first_margin(
                model.steered(Steering(steering.plan, direction[None]).at(strength)), position, decoding
            )
            for strength in (size, -size)
        )
        assert (up - down) / (2 * size) == pytest.approx(float(gradient @ direction), rel=0.01)
    assert all(weight.grad is None and not weight.requires_grad for weight in model.network.parameters())


@pytest.mark.parametrize("family", FAMILIES)
def test_strength_zero_changes_nothing_and_another_does(tiny, family):
    model, decoding = load_model(tiny(family)), Decoding(length=4)
    plain, idle, steered = (
        variant.generate(ASKED, decoding, watch=[5])
        for variant in (model, *(model.steered(steering_for(model, 1, strength)) for strength in (0, 1)))
    )
    assert [trace.model_copy(update={"steered": None}) for trace in idle] == plain
    assert all(
        trace.first_scores(1) != other.first_scores(1) for trace, other in zip(plain, steered, strict=True)
    )
    assert [trace.steered.passes for trace in idle] == [0] * 3


@pytest.mark.parametrize("family", ["llada-v", "dream-vl"])
def test_only_the_masked_position_is_steered_and_no_step_after_its_commit(tiny, family):
    model, position = load_model(tiny(family)), 2
    projection, before, edits = model.network.model.layers[0].self_attn.o_proj, [], []
    projection.register_forward_pre_hook(lambda _, inputs: before.append(inputs[0]))
    projection.register_forward_hook(lambda _, inputs, __: edits.append((inputs[0] != before[-1]).any(-1)))
    decoding = Decoding(length=8, order="random", schedule="even", temperature=0, stop=())
    longest_first = ASKED[::-1]  # the order of a batch's rows
    traces = model.steered(steering_for(model, position)).generate(longest_first, decoding)

    commits = [trace.commit_step[position] for trace in traces]
    assert len(set(commits)) > 1
    assert [trace.steered for trace in traces] == [(position, step) for step in commits]
    column = edits[0].shape[1] - 8 + position - model.shifted_logits
    assert [edit.nonzero().tolist() for edit in edits] == [
        [[row, column] for row, commit in enumerate(commits) if step <= commit] for step in range(1, 9)
    ]


def test_a_position_that_is_never_masked_is_reported_as_unsteered(tiny):
    model = load_model(tiny("lavida-dream"))
    for position in (0, 4):
        traces = model.steered(steering_for(model, position)).generate(
            ASKED, Decoding(length=4, prefix_cache=True)
        )
        assert [trace.steered.passes for trace in traces] == [0] * 3


def test_a_file_gives_the_same_replies_and_its_own_traces():
    plain = load_model(demo.CHECKPOINT)
    weak, strong = (
        load_model(demo.CHECKPOINT, steering=saved(steering_for(plain, strength=strength)))
        for strength in (1, 2)
    )
    assert len({plain.fingerprint, weak.fingerprint, strong.fingerprint}) == 3
    decoding = Decoding(length=8)
    assert weak.generate(ASKED, decoding) == plain.steered(steering_for(plain)).generate(ASKED, decoding)


@pytest.mark.parametrize("name", FAMILIES)
def test_every_masked_family_takes_a_file(tiny, name):
    steering = steering_for(load_model(tiny(name)))
    assert load_model(tiny(name), steering=saved(steering)).steering.digest == steering.digest


def test_a_file_from_another_checkpoint_is_refused(checkpoint):
    path = saved(steering_for(load_model(checkpoint)))
    edit_weights(checkpoint, randomise)
    with pytest.raises(ModelError, match="calibrated on another checkpoint"):
        load_model(checkpoint, steering=path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (Path.unlink, "cannot be read"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "cannot be read"),
        (lambda path: shutil.copy(demo.CHECKPOINT / "model.safetensors", path), "not a steering file"),
        (lambda path: saved(steering_for(load_model(demo.CHECKPOINT), heads=[(9, 0)])), "does not fit"),
    ],
)
def test_a_bad_file_is_named(damage, message):
    path = Path(saved(steering_for(load_model(demo.CHECKPOINT))))
    damage(path)
    with pytest.raises(ModelError, match=rf"steering\.safetensors.*{message}"):
        load_model(demo.CHECKPOINT, steering=path)


def test_steering_that_cannot_apply_is_never_dropped(project, llava):
    path = saved(steering_for(load_model(demo.CHECKPOINT)))
    with pytest.raises(SettingsError, match=r"cannot honour model\.steering"):
        load_model(llava, steering=path)
    project(replace=("[model]", f'[model]\nsteering = "{path}"'))
    for built in (Demo(), load_model(demo.CHECKPOINT)):
        with pytest.raises(SettingsError, match="cannot honour steering"):
            evaluate(built)


@pytest.mark.parametrize(("position", "at_locus"), [(0, 1), (1, 0)])
def test_a_steered_run_says_how_many_replies_were_steered_at_their_locus(
    project, run_suites, position, at_locus
):
    path = saved(steering_for(load_model(demo.CHECKPOINT), position, strength=0.01))
    outcome = run_suites(f"--steering={path}")
    reach = outcome.results["steering"]["reach"]
    assert [(reach[name]["steered"], reach[name]["at_locus"]) for name in ("pope.random", "chair")] == [
        (1, at_locus),
        (1, None),
    ]
    for text in (outcome.output, Path("out/summary.md").read_text(), Path("out/report.html").read_text()):
        assert f"pope.random: {at_locus:.1%} of the replies were steered at their locus" in text
        assert "PASS (demo, steered, incomplete)" in text
    assert json.loads(Path("out/results.json").read_text())["settings"]["model"]["steering"].endswith(path)


def test_vcd_doubles_the_margin_less_that_of_a_noisy_image(tiny):
    model, decoding = load_model(tiny("llada-v")), Decoding(length=4)
    model.network.lm_head.weight *= 0.01  # so that every token is plausible
    image, words = ImageFile.checked(SCENES[0]).load(), [[*model.spelling([word])] for word in LETTERS]

    def margin(pixels):
        batch = model.denoiser([Row(model.encode_image(pixels), QUESTION, 0)], model.resolve(decoding))
        logits = batch.head(batch.states(torch.full((1, 4), batch.mask_id), 0, batch.rows)[:, 1])[0]
        return float(logits[words[1][0]] - logits[words[0][0]])

    watch = [words[0][0], words[1][0]]
    (contrasted,), (plain,) = (
        variant.generate(ASKED[:1], decoding, watch=watch) for variant in (Vcd(model, 1), model)
    )
    yes, no = contrasted.first_scores(1).values()
    assert no - yes == pytest.approx(2 * margin(image) - margin(with_noise(image, 0.75)), abs=1e-5)
    assert margin(image) != pytest.approx(no - yes, abs=1e-4)
    assert contrasted.first_scores(2) == pytest.approx(plain.first_scores(2))


def test_dola_contrasts_with_the_early_layer_that_differs_most_among_plausible_tokens():
    model, decoding, layers = load_model(demo.CHECKPOINT), Decoding(length=8, steps=1), []
    for layer in model.network.model.layers:
        layer.register_forward_hook(lambda _, __, output: layers.append(output[0][0, -9]))
    asked = [(Image.new("RGB", (84, 84), "grey"), "Is the star red?")]
    (trace,) = Dola(model, 0).generate(asked, decoding, watch=range(model.special_tokens.vocab_size))

    *early, _, last = (model.network.lm_head(model.network.model.norm(state)).softmax(-1) for state in layers)
    rival = max(
        early, key=lambda layer: sum((p * (2 * p / (layer + last)).log()).sum() for p in (layer, last))
    )
    expected = (last / rival).where(last >= 0.1 * last.max(), 0)
    assert expected.count_nonzero() > 1
    found = torch.tensor([*trace.first_scores(0).values()]).exp()
    assert found.tolist() == pytest.approx((expected / expected.sum()).tolist(), abs=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_contrasts_change_one_position_in_every_family_and_in_half_precision(tiny, family):
    model = load_model(tiny(family), dtype="bfloat16")
    plain, *contrasted = (
        variant.generate(ASKED[:1], Decoding(length=4), watch=range(50))[0]
        for variant in (model, Vcd(model, 2), Dola(model, 2))
    )
    for trace in contrasted:
        assert trace.first_scores(1) == plain.first_scores(1)
        assert trace.first_scores(2) != plain.first_scores(2)


def test_a_steered_sweep_says_so(command):
    Path("reliability.toml").write_text(
        f'[model]\nsteering = "{saved(steering_for(load_model(demo.CHECKPOINT), 1))}"'
    )
    outcome = command("sweep", "dynahall", "--vary=steps=4", "--limit=8", "--out=out")
    for text in (outcome.output, Path("out/sweep.html").read_text()):
        assert "steps=4: 0.0% of the replies were steered at their locus" in text

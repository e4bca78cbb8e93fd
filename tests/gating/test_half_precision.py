"""`check` and `parity` in half precision: rounding passes, and a mistake fails."""

import json
import math
from pathlib import Path

import pytest
import torch

from reliability_suite import Decoding, load_model
from reliability_suite.checks import check_adapter
from reliability_suite.checks.contract import contract_findings
from reliability_suite.checks.float32 import in_float32
from reliability_suite.checks.parity import parity_findings
from reliability_suite.checks.parity_records import read_parity_records
from reliability_suite.checks.rounding import distance, parting
from reliability_suite.common import demo
from reliability_suite.errors import ModelError
from reliability_suite.models.families.block import DiffusionVL
from reliability_suite.sampling import ResolvedDecoding, Trace
from reliability_suite.sampling.trace import StepScores
from tests.gating.adapters import Blind, Demo, Leaky, Noisy
from tests.models import faults
from tests.models.described import BLOCKS
from tests.support import BLOCK_FAMILIES, CONFORMANCE, FAMILIES, SCENES, write_rows

slow = pytest.mark.slow
each_half = pytest.mark.parametrize("dtype", ["bfloat16", "float16"])


@pytest.fixture
def source(request, llava, tiny, stock):
    if request.param == "idefics3":
        return stock("idefics3")
    return {"demo": demo.CHECKPOINT, "llava": llava}.get(request.param) or tiny(request.param)


def failures(findings):
    return [finding.name for finding in findings if not finding.passed]


def halved(adapter):
    adapter._model = load_model(demo.CHECKPOINT, dtype="bfloat16")
    adapter.network = adapter._model.network
    return adapter


@slow
@pytest.mark.parametrize("source", ["demo", "llava", "lavida-llada"], indirect=True)
def test_float32_arithmetic_gives_what_float32_weights_give(source):
    half, full = load_model(source, dtype="bfloat16"), load_model(source, dtype="float32")
    before = {key: value.clone() for key, value in half.network.state_dict().items()}
    full.network.load_state_dict(before)

    def trace(model):
        return model.generate([(SCENES[0], "What is it?")], Decoding(length=4), watch=range(40))[0]

    assert (
        distance(in_float32(lambda: trace(half)), trace(full))
        < 1e-3
        < 0.01
        < distance(trace(half), trace(full))
    )
    torch.testing.assert_close(half.network.state_dict(), before, rtol=0, atol=0)


@slow
@each_half
@pytest.mark.parametrize(
    ("source", "options"),
    [("demo", {}), ("llava", {}), ("diffusionvl", {}), ("idefics3", {"diffusion": BLOCKS})],
    indirect=["source"],
)
def test_check_passes_rounding_and_fails_mistakes(source, options, dtype):
    model = load_model(source, dtype=dtype, **options)
    findings = contract_findings(model)
    assert (failures(findings), any(finding.caveat for finding in findings)) == ([], False)
    for mistake in (faults.leaking_padding, faults.positions_that_count_padding):
        with mistake(model):
            assert failures(contract_findings(model)) == ["batch independence"]


class SlightlyLeaky(Demo):
    """It moves scores less than bfloat16 moves the demo's."""

    def logits(self, prompts, canvas):
        logits = super().logits(prompts, canvas)
        return logits.lerp(logits.mean(0), 0.01)


@slow
@pytest.mark.parametrize(
    ("kind", "failure"),
    [
        (Blind, "the image matters"),
        (Leaky, "batch independence"),
        (SlightlyLeaky, "batch independence"),
        (Noisy, "repeatability"),
    ],
)
def test_an_adapter_is_checked_as_sharply_in_its_own_dtype(kind, failure):
    with pytest.raises(ModelError, match=f"^{failure} fails"):
        check_adapter(halved(kind()))


@slow
@pytest.mark.parametrize("obstacle", ["kernel", "buffer"])
def test_a_model_that_runs_only_in_half_precision_gets_a_loose_check_and_is_told(obstacle):
    model, buffer = load_model(demo.CHECKPOINT, dtype="bfloat16"), torch.zeros(2, dtype=torch.bfloat16)

    def hook(_, inputs):
        if obstacle == "buffer":
            buffer[:1] = inputs[0].flatten()[:1]
        elif inputs[0].dtype != torch.bfloat16:
            raise RuntimeError("FlashAttention only supports fp16 and bf16")

    model.network.model.norm.register_forward_pre_hook(hook)
    findings = contract_findings(model)
    assert (failures(findings), findings[1].caveat[:24]) == ([], "it runs only in bfloat16")
    with faults.leaking_padding(model):
        assert failures(contract_findings(model)) == ["batch independence"]


@slow
def test_stock_smolvlm_passes_in_bfloat16(real_data):
    options = {"dtype": "bfloat16", "processor": {"do_image_splitting": False}}
    model = load_model("HuggingFaceTB/SmolVLM-256M-Instruct", **options)
    assert not failures(contract_findings(model, Decoding(length=4)))


@slow
@pytest.mark.parametrize("name", FAMILIES | BLOCK_FAMILIES)
def test_the_authors_records_match_in_bfloat16(command, tiny, name):
    cases = json.loads((CONFORMANCE / name / "cases.json").read_text())["cases"]
    rows = [case | {"image": str(CONFORMANCE / name / case["image"])} for case in cases[1:3]]
    outcome = command(
        "parity", write_rows(Path("records.jsonl"), rows), f"--model={tiny(name)}", "--dtype=bfloat16"
    )
    assert outcome.code == 0, outcome.output


@slow
@pytest.mark.parametrize("name", BLOCK_FAMILIES)
def test_a_block_models_records_are_read_as_they_are(command, tiny, name):
    outcome = command("parity", CONFORMANCE / name / "cases.json", f"--model={tiny(name)}")
    assert (outcome.code, outcome.output.count("prompt ids, first-step logits, reply")) == (0, 6)
    assert command("check", f"--model={tiny(name)}").code == 0


@slow
@each_half
@pytest.mark.parametrize(
    "mistake", [{"shifted_logits": True}, {"prompt_attention": "causal"}, {"positions": "native"}]
)
def test_a_wrong_description_fails_parity(tiny, monkeypatch, mistake, dtype):
    monkeypatch.setattr(DiffusionVL, "published", DiffusionVL.published.model_copy(update=mistake))
    _, record, *_ = read_parity_records(CONFORMANCE / "diffusionvl/cases.json").values()
    findings = parity_findings(
        load_model(tiny("diffusionvl"), dtype=dtype), record, Decoding(**record.decoding)
    )
    assert failures(findings)[0] == "first-step logits"


@slow
@each_half
def test_parity_passes_other_kernels_and_fails_mistakes(dtype):
    model, decoding, prompt = (
        load_model(demo.CHECKPOINT, dtype=dtype),
        Decoding(length=8),
        "Describe the image.",
    )

    def recorded(asked=prompt, decoded=decoding, **changes):
        with faults.other_kernels():
            record = faults.record_of(model, SCENES[0], asked, decoded, [[5, 6, 7, 8, 9]] * 8)
        return record.model_copy(update={"prompt": prompt} | changes)

    with faults.skipped_position(model, after=20):
        skipping = recorded()
    sound = recorded()
    wrong_token = [(sound.final_ids[0] + 1) % 50, *sound.final_ids[1:]]
    for record, expected in (
        (sound, []),
        (skipping, ["first-step logits"]),
        (recorded(f"{prompt}\n"), ["first-step logits"]),
        (recorded(decoded=Decoding(length=8, steps=2)), ["reply"]),
        (recorded(final_ids=wrong_token), ["reply"]),
    ):
        assert failures(parity_findings(model, record, decoding))[:1] == expected


@slow
def test_a_reply_that_cannot_be_judged_needs_matching_logits_and_is_noted(command):
    model = load_model(demo.CHECKPOINT, dtype="bfloat16")
    record = faults.record_of(model, SCENES[0], "What is it?", Decoding(length=8), [[5, 6]] * 8)
    row = record.model_dump(mode="json", exclude={"final_ids", "commit_step"}) | {"reply": "A cat."}

    def parity(row):
        return command("parity", write_rows(Path("records.jsonl"), [row]), "--dtype=bfloat16")

    outcome = parity(row)
    assert (outcome.code, "NOTE  the replies differ" in outcome.output) == (0, True)
    assert "first-step logits, reply" not in outcome.output
    outcome = parity(row | {"first_step_top_ids": None, "first_step_top_logprobs": None})
    assert (outcome.code, "so record first_step_top_ids" in outcome.output) == (1, True)


CHANCES = [{1: 0.50, 2: 0.48, 3: 0.01}, {1: 0.49, 2: 0.01, 3: 0.01}, {1: 0.10, 2: 0.01, 3: 0.01}]


@pytest.mark.parametrize(
    ("ids", "steps", "fields", "tied"),
    [
        ([2, 1, 1], [1, 2, 3], {}, True),
        ([3, 1, 1], [1, 2, 3], {}, False),
        ([1, 1, 1], [2, 1, 3], {}, True),
        ([1, 1, 1], [3, 2, 1], {}, False),
        ([1, 1, 1], [1, 1, 2], {}, False),
        ([1, 1, 1], [1, 1, 2], {"threshold": 0.51}, True),
        ([1, 1, 1], [1, 2, 1], {"threshold": 0.51}, False),
        ([1, 1, 1], [2, 1, 3], {"order": "left_to_right"}, False),
        ([1, 1, 1], [3, 2, 1], {"order": "entropy"}, None),
        ([1, 1, 1], [3, 2, 1], {"top_k": 2}, None),
        ([3, 1, 1], [1, 2, 3], {"top_k": 2}, False),
        ([3, 1, 1], [1, 2, 3], {"temperature": 1}, None),
        ([1, 1, 1], [3, 2, 1], {"block_length": 4}, None),
        ([3, 1, 1], [1, 2, 3], {"block_length": 2, "steps": 4}, False),
    ],
)
def test_which_partings_are_near_ties(ids, steps, fields, tied):
    scores = StepScores(
        step=1, positions=[0, 1, 2], log_probs=[[*map(math.log, row.values())] for row in CHANCES]
    )
    ours = Trace(
        text="",
        token_ids=[1] * 3,
        commit_step=[1, 2, 3],
        confidence=[0.5] * 3,
        watched=[1, 2, 3],
        scores=[scores],
    )
    decoding = ResolvedDecoding(
        **{"length": 3, "steps": 3, "block_length": 3, "order": "confidence"} | fields
    )
    assert parting(ours, Trace(text="", token_ids=ids, commit_step=steps), decoding, 0.2) == (1, tied)


def test_scores_at_other_positions_are_no_agreement():
    first, second = (
        Trace(text="", scores=[StepScores(step=1, positions=[place], log_probs=[[-math.inf, -1 - place]])])
        for place in (0, 1)
    )
    assert (distance(first, first), distance(first, second)) == (0, math.inf)

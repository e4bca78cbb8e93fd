"""The commit-step signal, the attention analysis and the sweep."""

import json
from pathlib import Path

import pytest
import torch
from PIL import Image
from sklearn.metrics import average_precision_score, roc_auc_score
from transformers import AutoTokenizer

from reliability_suite import Decoding, load_model
from reliability_suite.common import demo
from reliability_suite.data.coco import CocoImage
from reliability_suite.data.settings import DataSettings
from reliability_suite.dimensions.chair.probe import Chair, ChairCase, ChairSettings, ground_truth
from reliability_suite.dimensions.commit_step.analysis import CommitStep
from reliability_suite.errors import SettingsError
from reliability_suite.models import masked
from reliability_suite.probes import Reply
from reliability_suite.probes.items import Section
from reliability_suite.sampling import ResolvedDecoding, Trace
from reliability_suite.sampling.text import Detokenizer
from tests.gating.adapters import Demo
from tests.support import SCENES

CHAIR = Chair(ChairSettings(), DataSettings())
COMMIT_STEP_ON = ('"commit_step.*" = "off"\n', "")


def caption(number, ids, decode, steps=None, confidence=None):
    """Of an image that holds a dog and nothing else."""
    text, spans = Detokenizer(decode, ())(ids)
    trace = Trace(
        text=text,
        token_ids=ids,
        spans=spans,
        steps=9,
        commit_step=steps or [1] * len(ids),
        confidence=confidence or [1] * len(ids),
    )
    image = CocoImage(number, Path(f"{number}.jpg"), frozenset({"dog"}), ())
    return CHAIR.score(
        ChairCase(id=str(number), image=str(image.path), prompt=None, **ground_truth(image)),
        Reply(text, trace),
    )


def derived(items, block_length=4):
    decoding = ResolvedDecoding(length=4, steps=4, block_length=block_length)
    return CommitStep(CHAIR).derive(
        [Section(title="", items=items, full_size=0, data_hashes={}, decoding=decoding)]
    )


def dog_and_giraffe(number, steps, confidence=(1, 1, 1, 1)):
    pieces = ["dog", " and", " gir", "affe"]
    return caption(number, [0, 1, 2, 3], lambda ids: "".join(pieces[i] for i in ids), steps, list(confidence))


def test_a_mention_of_several_tokens_has_the_latest_step_within_its_block_and_the_lowest_confidence():
    item = dog_and_giraffe(0, [2, 1, 5, 3], [0.9, 1, 0.8, 0.4])
    for block_length, step in ((4, 5), (2, 3)):
        dog, giraffe = derived([item], block_length).items[0].mentions
        assert (dog.step, giraffe.step, giraffe.confidence, giraffe.hallucinated) == (2, step, 0.4, True)


def test_an_interval_of_confidence_ends_at_one():
    items = [dog_and_giraffe(n, [1, 1, 1, 1], [sure] * 4) for n, sure in enumerate((1, 0.5))]
    assert derived(items).metrics["commit_step.grounded_confidence"].high == 1


def test_figures_on_a_worked_set():
    rows = [(2, 3, 0.9, 0.5)] * 20 + [(3, 3, 0.6, 0.7)] * 10 + [(4, 1, 0.9, 0.2)] * 10
    items = [
        dog_and_giraffe(n, [dog, 1, 1, giraffe], [sure, 1, 1, unsure])
        for n, (dog, giraffe, sure, unsure) in enumerate(rows)
    ]
    values = {name.partition(".")[2]: metric.value for name, metric in derived(items).metrics.items()}
    truth, steps = [0, 1] * 40, [step for row in rows for step in row[:2]]
    assert values["auc"] == roc_auc_score(truth, steps) == (30 * 20 + 30 * 10 / 2) / 1600
    assert values["confidence_auc"] == pytest.approx(1 - 10 * 10 / 1600)
    assert (values["pr_auc"], values["base_rate"]) == (average_precision_score(truth, steps), 0.5)
    assert (values["hallucinated_step"], values["grounded_step"]) == (2.5, 2.75)
    assert values["joint_auc"] > 0.9

    few = derived(items[:29]).metrics
    assert "has 29 hallucinated and 29 grounded" in few["commit_step.auc"].skip
    assert few["commit_step.base_rate"].value == 0.5


@pytest.mark.slow
def test_mentions_map_to_their_tokens_under_a_real_byte_level_tokenizer(real_data):
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolVLM-256M-Instruct")
    text = "Café 🦒🦒: a giraffe, naïve teddy bears 🧸frisbees, and a piñata\u2014toothbrush. 猫 A cát."
    encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    item = caption(0, encoded.input_ids, tokenizer.decode)
    assert [text[one.start : one.end] for one in item.mentions] == [
        "giraffe",
        "teddy bears",
        "frisbees",
        "toothbrush",
        "cát",
    ]
    for one in item.mentions:
        assert one.positions == [
            i for i, (start, end) in enumerate(encoded.offset_mapping) if start < one.end and end > one.start
        ]
        assert (
            tokenizer.decode([encoded.input_ids[i] for i in one.positions]).strip()
            == text[one.start : one.end]
        )
    assert sum(len(one.positions) > 1 for one in item.mentions) >= 3


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ("left to right", "fixed, left to right"),
        ("autoregressive", "has no trajectory"),
        ("few", "it needs 30 mentions"),
    ],
)
def test_where_it_cannot_apply_it_is_listed_and_alone_is_an_error(project, run_suites, llava, case, reason):
    project("[decoding]\norder = 'left_to_right'" * (case == "left to right"), replace=COMMIT_STEP_ON)
    model = llava if case == "autoregressive" else demo.CHECKPOINT
    outcome = run_suites("-k", "chair or commit", "--limit=4", model=model)
    assert (outcome.gates("skipped"), reason in outcome.output) == ({"commit_step.auc"}, True)
    alone = run_suites("-k", "commit", "--limit=4", model=model)
    assert (alone.code, reason in alone.results["error"]) == (2, True)


@pytest.mark.parametrize("name", ["dimple", "lavida-llada"])
def test_attention_equals_a_plain_softmax_over_the_same_queries_and_keys(tiny, name, monkeypatch):
    model, decoding = load_model(tiny(name), device="cpu"), Decoding(length=6, steps=3, prefix_cache=False)
    request, mate = (
        (SCENES[0], "What is it?"),
        (Image.open(SCENES[1]).resize((150, 60)), "A longer question, this one."),
    )
    trace = model.generate([request, mate], decoding, attention=[1])[0]

    weights, fused = [], torch.nn.functional.scaled_dot_product_attention

    def spy(query, key, value, **options):
        shares = (query @ key.mT / query.shape[-1] ** 0.5).softmax(-1)[0]
        # The decoder lays heads that share keys end to end. The tower's calls come first, and go unread.
        in_decoder = (
            query.shape[-1] == model.config.head_size and shares.shape[0] == model.config.num_key_value_heads
        )
        weights.append(
            shares.reshape(model.config.num_attention_heads, -1, key.shape[-2]).mean(0)
            if in_decoder
            else None
        )
        return fused(query, key, value, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", spy)
    (plain,) = model.generate([request], decoding)
    assert (plain.token_ids, plain.attention) == (trace.token_ids, [])
    rendered = model.render(Image.open(SCENES[0]), request[1])
    start, shift = rendered.ids.index(masked.IMAGE), model.shifted_logits
    steps = torch.stack(weights[-5::2])[:, -6 - shift :][:, :6, start : start + rendered.image_tokens]
    shares = steps / steps.sum(-1, keepdim=True)
    figures = torch.stack([steps.mean(-1), steps.amax(-1), -(shares * shares.log()).sum(-1)], dim=-1)
    (recorded,) = trace.attention
    torch.testing.assert_close(torch.tensor(recorded.over_steps), figures.mean(0), rtol=1e-3, atol=1e-7)
    at_commit = figures[torch.tensor(plain.commit_step) - 1, range(6)]
    torch.testing.assert_close(torch.tensor(recorded.at_commit), at_commit, rtol=1e-3, atol=1e-7)


def test_the_attention_analysis_runs_only_when_asked(project, run_suites):
    sixty = ("images = 16", "images = 60")
    project(replace=sixty)
    assert "attention" not in run_suites("-k", "chair").results["sections"]
    project("[attention]\nlayers = [0, 3]", replace=sixty)
    results = run_suites("-k", "chair").results
    assert results["counts"]["generated"] == 60
    metric, (table,) = (
        results["metrics"]["attention.layer3_entropy_at_commit"],
        results["sections"]["attention"]["tables"],
    )
    hallucinated, grounded = table["rows"]["layer3_entropy_at_commit"]
    assert metric["low"] < metric["value"] == pytest.approx(hallucinated - grounded)
    assert len(table["rows"]) == 12

    project("[attention]\nlayers = [4]")
    run_suites().assert_error("has layers 0 to 3")
    with pytest.raises(SettingsError, match="needs a masked family"):
        load_model(Demo()).generate([(SCENES[0], "?")], attention=[0])


@pytest.fixture
def sweep(command):
    def run(*arguments):
        outcome = command("sweep", "--out=out", *arguments)
        rows = json.loads(Path("out/sweep.json").read_text())["rows"] if outcome.code == 0 else []
        return outcome, {row["name"]: row for row in rows}

    return run


def test_the_default_sweep_is_the_papers_ablations_on_one_load(sweep, monkeypatch):
    loads, load = [], masked.MaskedModel._load
    monkeypatch.setattr(masked.MaskedModel, "_load", lambda self: loads.append(load(self)))
    outcome, rows = sweep("--limit=8")
    assert {name: row["passes"] for name, row in rows.items()} == {
        "as set": 23,
        "half the steps": 12,
        "left to right": 24,
    }
    assert (len(loads), demo.NOTICE in outcome.output, "<svg" in Path("out/sweep.html").read_text()) == (
        1,
        True,
        True,
    )
    assert {row["seconds"] for row in sweep("--limit=8")[1].values()} == {None}


@pytest.mark.slow
def test_a_quarter_of_the_steps_garbles_the_demos_captions(sweep):
    _, rows = sweep("--vary", "steps=6")
    usual, hurried = (row["metrics"]["language.repetition_rate"] for row in rows.values())
    assert hurried["low"] > usual["high"]


def test_a_gain_that_comes_with_shorter_captions_is_marked(sweep):
    outcome, rows = sweep("--vary", "length=8,24", "--vary", "order=confidence,entropy", "--limit=100")
    marks = {name: row["gain_with_shorter_captions"] for name, row in rows.items()}
    assert marks == {
        "as set": False,
        "length=8 order=confidence": True,
        "length=8 order=entropy": True,
        "length=24 order=entropy": False,
    }
    assert "* Fewer hallucinations" in outcome.output


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ("step=4", "did you mean 'steps'"),
        ("steps", "such as steps=64,32"),
        ("steps=4,0", "greater than or equal to 1"),
        ("prefix_cache=false,true", "cannot honour"),
    ],
)
def test_a_bad_grid_is_refused_before_any_decoding(sweep, vary, message):
    outcome, _ = sweep("--vary", vary)
    assert (outcome.code, message in outcome.output, Path("reports").exists()) == (2, True, False)

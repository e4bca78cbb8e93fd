"""What a run shows at its start, and the parity check."""

import json
import re
import shutil
from pathlib import Path

import pytest

from reliability_suite.models.families.dream_vl import DreamVL
from reliability_suite.models.families.lavida import LavidaDream
from tests.models import stock_models
from tests.support import CONFORMANCE, FAMILIES, edit_json, edit_weights, randomise, write_rows


def test_a_run_starts_with_its_setup_and_a_few_replies_even_from_the_store(project, run_suites):
    for outcome in (run_suites(), run_suites()):
        start = outcome.output.partition("replies, 00:0")[0]
        for shown in (
            "Family:       Dream-VL",
            "Device:       {device}, in {dtype}".format(**outcome.results["model"]),
            "Template:     {image}{prompt}<|im_end|><|im_start|>",
            "Image tokens: 9 for an image of 84 x 84",
            "chair: length=24 steps=24",
            'Describe the image.  ->  "Here we can see',
        ):
            assert shown in start
        assert "WARNING" not in outcome.output
    assert len(outcome.results["first_contact"]["replies"]) == 6
    facts = Path("out/report.html").read_text().partition("<h2>This run")[2].partition("</dl>")[0]
    assert facts.count(outcome.results["model"]["dtype"]) == 1


@pytest.mark.parametrize(
    ("damage", "warnings"),
    [
        (randomise, ["POPE, random: 3 of the first 3 replies are unreadable", "wrong chat template"]),
        (
            lambda weights: weights["projector.linear_2.weight"].zero_(),
            [
                "POPE, random: the first replies do not depend",
                "CHAIR: the first replies do not depend",
                "projector",
            ],
        ),
    ],
)
def test_senseless_replies_are_called_out_before_the_rest_is_decoded(
    project, run_suites, checkpoint, damage, warnings
):
    edit_weights(checkpoint, damage)
    outcome = run_suites(model=checkpoint)
    assert outcome.code == 1
    for text in (
        outcome.output.partition("replies, 00:0")[0],
        *map(Path.read_text, Path("out").glob("[rs]*")),
    ):
        assert all(warning in text for warning in warnings)


@pytest.mark.parametrize("name", [*FAMILIES, "diffusion-gemma"])
def test_every_family_runs_to_a_report_and_fails_with_random_weights(
    project, run_suites, tiny, name, tmp_path
):
    folder = (
        tiny(name) if name in FAMILIES else stock_models.save(stock_models.diffusion_gemma, tmp_path / name)
    )
    project("[decoding]\nsteps = 2", replace=("length = 24", "length = 4"))
    outcome = run_suites("--limit=2", model=folder)
    assert (outcome.code, outcome.results["verdict"]) == (1, "fail"), outcome.output
    assert outcome.results["first_contact"]["image_tokens"] > 0


@pytest.fixture
def parity(command, tiny):
    def run(name, *arguments, model=None, change=lambda case: case, first=0):
        cases = json.loads((CONFORMANCE / name / "cases.json").read_text())["cases"]
        rows = [
            change(case | {"image": str(CONFORMANCE / name / case["image"])})
            for case in cases[first : first + 1]
        ]
        return command(
            "parity",
            str(write_rows(Path("records.jsonl"), rows)),
            f"--model={model or tiny(name)}",
            "--dtype=float32",
            *arguments,
        )

    return run


def settings(text):
    Path("reliability.toml").write_text(f"[model]\n{text}")


def test_the_conformance_format_is_read_as_it_is(command, tiny):
    outcome = command(
        "parity", str(CONFORMANCE / "dimple/cases.json"), f"--model={tiny('dimple')}", "--dtype=float32"
    )
    assert (
        outcome.code,
        outcome.output.count("image-token count, prompt ids, first-step logits, reply"),
    ) == (0, 7)


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_matches(parity, name):
    assert parity(name).code == 0


def assert_differs(outcome, text):
    assert outcome.code == 1
    assert text in outcome.output


@pytest.mark.parametrize(
    ("name", "file"), [("dream-vl", "chat_template.json"), ("lavida-llada", "tokenizer_config.json")]
)
def test_a_changed_template_is_caught(parity, tiny, name, file):
    path = Path(shutil.copytree(tiny(name), "changed")) / file
    edit_json(path, chat_template=json.loads(path.read_text())["chat_template"] + "Answer:")
    assert_differs(parity(name, model="changed"), "first at prompt ids: from token")


def test_a_newline_kept_after_the_image_is_caught(parity):
    def keep_newline(case):
        case["prompt_ids"].insert(case["prompt_ids"].index(-200) + 1, 198)
        return case

    assert_differs(parity("llada-v", change=keep_newline), "first at prompt ids: from token")


@pytest.mark.parametrize(
    ("name", "setting", "stage"),
    [
        ("dream-vl", "processor = { max_pixels = 3136 }", "image-token count: yours 16, ours 4"),
        ("llada-v", "processor = { image_aspect_ratio = 'pad' }", "image-token count: yours 1485, ours 729"),
        ("mmada", "resolution = 256", "image-token count: yours 1024, ours 256"),
        ("dream-vl", "processor = { image_mean = [0, 0, 0] }", "first-step logits"),
        ("mmada", "template = 'evalkit'", "prompt ids"),
    ],
)
def test_a_changed_setting_is_caught_at_its_stage(parity, name, setting, stage):
    settings(setting)
    assert_differs(parity(name), f"first at {stage}")


def test_a_changed_fit_is_caught_in_the_image_codes(parity):
    assert "set model.fit = 'squash'" in parity("mmada", first=6).output
    settings("fit = 'crop'")
    assert_differs(parity("mmada", first=6), "first at image codes")


@pytest.mark.parametrize(("name", "family"), [("dream-vl", DreamVL), ("lavida-dream", LavidaDream)])
def test_a_missing_logit_shift_is_caught(parity, monkeypatch, name, family):
    monkeypatch.setattr(family, "shifted_logits", False)
    outcome = parity(name)
    assert_differs(outcome, "first at first-step logits")
    assert "only one side has a logit shift" in outcome.output


def test_raw_logits_and_a_reply_will_do(parity):
    def as_dumped(case):
        logits = [
            [score + 7 + row for score in top] for row, top in enumerate(case["first_step_top_logprobs"])
        ]
        return {key: case[key] for key in ("image", "prompt", "first_step_top_ids")} | {
            "first_step_top_logits": logits
        }

    assert parity("dream-vl", change=as_dumped).code == 0
    assert_differs(
        parity("dream-vl", change=lambda case: as_dumped(case) | {"reply": "A cat."}), "first at reply"
    )
    assert_differs(
        parity("dream-vl", change=lambda case: case | {"decoding": {"steps": 4}}), "first at reply"
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda case: {key: case[key] for key in ("image", "prompt")}, "line 1: nothing to compare"),
        (lambda case: case | {"first_step_top_logprobs": None}, "of the same shape"),
        (lambda case: case | {"decoding": {"lenght": 8}}, "did you mean 'length'"),
        (lambda case: case | {"image": "gone.png"}, "gone.png is missing"),
    ],
)
def test_a_bad_record_is_named(parity, change, message):
    outcome = parity("dream-vl", change=change)
    assert (outcome.code, outcome.output.count(message)) == (2, 1)


@pytest.mark.slow
def test_a_refusal_prints_a_table_that_works_once_filled_in(project, llava, run_suites, command):
    folder = Path(shutil.copytree(llava, "own"))
    edit_json(folder / "config.json", architectures=["BlockVLM"])
    project()
    for refusal in (command("check", f"--model={folder}"), run_suites("-k", "pope", model=folder)):
        assert refusal.code >= 2
        table = re.findall(r"^\[model.diffusion\]\n(?:\w+ = .*\n)+", refusal.output, re.MULTILINE)[-1]
    with Path("reliability.toml").open("a") as settings:
        settings.write(f"\n{table.replace('<mask>', '<|mask|>')}")
    outcome = run_suites("-k", "pope", model=folder)
    assert (outcome.code, outcome.results["first_contact"]["family"]) == (1, "described diffusion")

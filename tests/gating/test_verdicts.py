"""The rules of the verdict, through real pytest runs on real checkpoints."""

import re
import shutil
from pathlib import Path
from uuid import uuid4
from xml.etree import ElementTree

import pytest
import torch

from reliability_suite.common import demo
from reliability_suite.config import Options, load_settings
from tests.support import REPOSITORY, always_reply, edit_weights, randomise, read_rows, write_rows

SPLITS = ("random", "popular", "adversarial")


def pope(*metrics):
    return {f"pope.{split}.{metric}" for split in SPLITS for metric in metrics}


@pytest.mark.slow
def test_the_demo_passes_is_labelled_and_is_not_decoded_twice(run_suites):
    first = run_suites(model=None)
    results, counts = first.results, first.results["counts"]
    assert (first.code, results["verdict"], results["complete"], results["demo"]) == (0, "pass", True, True)
    assert counts["generated"] == counts["requests"] < counts["items"]
    assert counts["image_encodings"] == len(
        {i["image"] for s in results["sections"].values() for i in s["items"]}
    )
    for text in (first.output, Path("out/summary.md").read_text(), Path("out/report.html").read_text()):
        assert demo.NOTICE in text
    assert f"Report: {Path('out/report.html').absolute()}" in first.output

    again = run_suites(model=None).results
    assert again["counts"] == counts | {
        "generated": 0,
        "reused": counts["requests"],
        "image_encodings": 0,
        "seconds": 0,
    }
    assert (again["metrics"], again["sections"]) == (results["metrics"], results["sections"])


def test_results_hold_what_is_needed_to_repeat_a_run(project, run_suites, checkpoint):
    outcome = run_suites("--junitxml=junit.xml", model=checkpoint)
    results = outcome.results
    assert (outcome.code, results["format"], results["demo"], results["settings"]["seed"]) == (0, 1, False, 0)
    assert results["model"].keys() >= {"checkpoint_hash", "device", "dtype"}
    chair = results["sections"]["chair"]
    assert (chair["decoding"]["steps"], chair["decoding"]["top_k"], len(chair["items"])) == (24, 50, 16)
    assert chair["data_hashes"].keys() == {
        "instances_val2014.json",
        "captions_val2014.json",
        "object list",
        "content",
    }
    mentions = [(item, mention) for item in chair["items"] for mention in item["mentions"]]
    assert len(mentions) > 16
    for item, mention in mentions:
        spans = [item["trace"]["spans"][position] for position in mention["positions"]]
        assert item["reply"][spans[0][0] : spans[-1][1]].strip() == mention["category"]
    assert len(ElementTree.parse("junit.xml").findall(".//property[@name='value']")) == 13


@pytest.mark.parametrize(
    ("word", "failing", "bias"),
    [
        ("Yes", pope("yes_bias", "f1"), 0.5),
        ("No", pope("yes_bias", "f1"), -0.5),
        ("", pope("yes_bias", "f1", "invalid_rate") | {"chair.invalid_rate"}, -0.5),
    ],
)
def test_a_model_with_one_reply_fails(project, run_suites, checkpoint, word, failing, bias):
    always_reply(checkpoint, word)
    outcome = run_suites(model=checkpoint)
    assert {item["reply"] for item in outcome.results["sections"]["pope.random"]["items"]} == {word}
    assert (outcome.code, outcome.results["verdict"]) == (1, "fail")
    assert outcome.gates("fail") == failing | {"chair.object_rate", "chair.sentence_rate", "chair.recall"}
    assert outcome.results["metrics"]["pope.random.yes_bias"]["value"] == bias


def test_weights_overwritten_with_random_ones_reuse_nothing_and_fail(project, run_suites, checkpoint):
    assert run_suites(model=checkpoint).code == 0
    edit_weights(checkpoint, randomise)
    outcome = run_suites(model=checkpoint)
    assert (outcome.code, outcome.results["counts"]["reused"]) == (1, 0)
    assert outcome.gates("fail") >= pope("f1", "invalid_rate")


def test_a_failure_says_how_far_off_it_is_and_shows_examples(project, run_suites, checkpoint):
    always_reply(checkpoint, "Yes")
    output = run_suites("-k", "random.f1", model=checkpoint).output
    for part in (
        "is 0.667; the limit is at least 0.8",
        "95% interval 0.",
        "n = 48",
        "the label is no",
        '"Yes"',
    ):
        assert part in output


def test_a_limit_on_an_ungated_metric_is_checked(project, run_suites):
    project('"chair.caption_length" = { min = 99 }')
    outcome = run_suites()
    assert (outcome.code, outcome.gates("fail")) == (1, {"chair.caption_length"})
    assert "1 failed, 13 passed, " in outcome.output


def test_every_metric_has_one_test_in_the_suites(run_suites):
    opt_ins = "[attention]\nlayers = [0]\n[mme]\nenabled = true\n"
    Path("reliability.toml").write_text(opt_ins + '[gates]\n"*" = { min = -1 }')
    outcome = run_suites("--collect-only", "-q", model=None)
    dimensions = load_settings(Options())[0].scorers.values()
    collected = re.findall(r"::test_\w+\[(.+)\]", outcome.output)
    assert sorted(collected) == sorted(name for dimension in dimensions for name in dimension.metrics)


def test_a_dimension_that_is_off_needs_no_data_and_is_listed(project, run_suites):
    project('"pope.*" = "off"', replace=("images = 16", "images = 20"))
    shutil.rmtree("data/pope")
    outcome = run_suites("--require-complete")
    assert (outcome.code, outcome.results["complete"], outcome.results["counts"]["requests"]) == (0, True, 20)
    assert "Not measured (turned off in the config): pope.*" in outcome.output


@pytest.mark.parametrize(
    ("arguments", "omission", "items"),
    [
        (["-k", "chair"], "9 of 13 gates are deselected", 16),
        (["-k", "popular"], "10 of 13 gates are deselected", 48),
        ([f"--ignore={REPOSITORY / 'suites/test_chair.py'}"], "4 of 13 gates are deselected", 144),
        (["--limit=20"], "pope.random has 20 of its 48 items", 76),
    ],
)
def test_a_partial_run_says_so_everywhere(project, run_suites, arguments, omission, items):
    outcome = run_suites(*arguments)
    assert (outcome.results["complete"], outcome.results["counts"]["items"]) == (False, items)
    for text in (outcome.output, Path("out/summary.md").read_text(), Path("out/report.html").read_text()):
        assert omission in text
        assert "incomplete)" in text
    run_suites(*arguments, "--require-complete").assert_error("--require-complete is set")


def test_data_that_is_smaller_than_a_smoke_run_is_never_complete(project, run_suites):
    project('"pope.*" = "off"')
    outcome = run_suites()
    assert (outcome.code, outcome.results["complete"]) == (0, False)
    assert "Incomplete: chair has only 16 items, fewer than the 20 of a smoke run" in outcome.output
    run_suites("--require-complete").assert_error("chair has only 16 items")


def test_a_run_that_measures_nothing_is_an_error(project, run_suites):
    run_suites("-k", "nothing_is_called_this").assert_error("nothing was measured")
    run_suites(suites=own_suite("def test_unrelated(): assert 1 + 1 == 2")).assert_error(
        "nothing was measured"
    )
    project('"*" = "off"')
    run_suites().assert_error("nothing was measured")


def own_suite(text):
    Path("own").mkdir()
    Path("own/pytest.ini").write_text(
        "[pytest]\naddopts = -p reliability_suite.plugin --import-mode=importlib"
    )
    # Named apart, since these runs share one process and its imported modules.
    Path(f"own/test_{uuid4().hex}.py").write_text(f"import pytest\n{text}")
    return "own"


@pytest.mark.parametrize(("mark", "code"), [("xfail", 1), ("skip", 2)])
def test_pytests_own_marks_cannot_turn_a_gate_green(project, run_suites, mark, code):
    project('"chair.recall" = { max = 0.1 }')
    suite = own_suite(
        f"@pytest.mark.{mark}\n@pytest.mark.gates('chair.recall')\ndef test_it(gate): gate.check()"
    )
    assert run_suites(suites=suite).code == code


def test_a_teams_own_failing_test_fails_the_verdict(project, run_suites):
    suite = own_suite(
        "@pytest.mark.gates('chair.recall')\ndef test_it(gate): gate.check()\n"
        "def test_own(metrics, model): assert model.family != 'Dream-VL' or metrics['chair.recall'].n == 0"
    )
    outcome = run_suites(suites=suite)
    assert (outcome.code, outcome.results["verdict"], outcome.gates("pass")) == (1, "fail", {"chair.recall"})


def test_a_teams_failing_test_is_remembered_beside_a_failed_gate(project, run_suites, command):
    project('"chair.recall" = { max = 0.1 }')
    Path("test_own.py").write_text("def test_own():\n    assert False")
    assert (
        run_suites(
            "test_own.py",
            "--import-mode=importlib",
            f"--rootdir={REPOSITORY}",
            f"-c{REPOSITORY}/pyproject.toml",
        ).results["other_failures"]
        == 1
    )
    Path("lenient.toml").write_text('[gates]\n"chair.recall" = { min = 0.1 }')
    again = command("report", "out", "--suite-config=lenient.toml", "--out=again")
    assert (again.code, "1 of the other tests failed" in again.output) == (1, True)


def test_the_demo_never_stands_in(project, run_suites):
    run_suites(model="").assert_error("--model is empty", code=4)
    run_suites(model=None).assert_error("no model is named", code=4)
    Path("reliability.toml").unlink()
    run_suites("--data=data", model=None).assert_error("no model is named", code=4)
    run_suites(model="anything").assert_error("no pope data is named")


def test_a_mistyped_setting_replaces_an_earlier_pass(project, run_suites):
    assert run_suites("-k", "chair").code == 0
    project(replace=("images", "imagse"))
    run_suites().assert_error("did you mean 'images'", code=4)


def first_image():
    return Path("data/coco/val2014", read_rows(Path("data/pope/coco_pope_random.json"))[0]["image"])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: first_image().unlink(), ".jpg is missing"),
        (lambda: first_image().write_bytes(b"junk"), ".jpg is corrupt"),
        (
            lambda: write_rows(Path("data/pope/coco_pope_popular.json"), [{}]),
            "popular.json, line 1: question_id",
        ),
        (
            lambda: Path("data/coco/annotations/captions_val2014.json").unlink(),
            "captions_val2014.json is missing",
        ),
        (lambda: Path("objects.txt").write_text("circle"), "objects.txt lacks"),
    ],
)
def test_bad_data_is_found_before_the_model_is_touched(project, run_suites, damage, message):
    damage()
    run_suites("--junitxml=junit.xml", model="/no/such/model").assert_error(message)
    assert ElementTree.parse("junit.xml").find("testsuite").get("errors") == "13"


def test_too_few_images_is_an_error_not_a_smaller_sample(project, run_suites):
    project(replace=("images = 16", "images = 5000"))
    run_suites().assert_error("asks for 5000 images")


def test_nan_logits_are_an_error(project, run_suites, checkpoint):
    edit_weights(checkpoint, lambda weights: weights["lm_head.weight"][3].fill_(torch.nan))
    run_suites(model=checkpoint).assert_error("logits are NaN")


def test_a_setting_that_the_model_cannot_honour_is_an_error(project, run_suites):
    project(replace=("length = 24", "prefix_cache = true"))
    run_suites().assert_error("cannot honour prefix_cache")


def test_an_unwritable_store_or_report_is_an_error(project, run_suites):
    run_suites("--store=objects.txt/store").assert_error("cannot be used")
    outcome = run_suites("--out=objects.txt/out")
    assert (outcome.code, "cannot be written" in outcome.output) == (4, True)


def test_collecting_decodes_and_writes_nothing(project, run_suites):
    outcome = run_suites("--collect-only", model="/no/such/model")
    assert (outcome.code, Path("out").exists(), Path("reports").exists()) == (0, False, False)


def test_the_sample_is_seeded_nested_and_without_excluded_images(project, run_suites):
    def sample(*arguments):
        sections = run_suites("-k", "chair", *arguments).results["sections"]
        return [item["image_id"] for item in sections["chair"]["items"]]

    whole = sample()
    assert sample("--limit=5") == whole[:5]
    project(replace=("[data]", f"[data]\nexclude_images = [{whole[0]}]"))
    assert sample()[:15] == whole[1:]
    project(replace=("[data]", "seed = 1\n[data]"))
    assert set(sample()) != set(whole)

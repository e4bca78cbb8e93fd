import json
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from reliability_suite.config import Options, load_settings
from reliability_suite.errors import DataError, SettingsError
from reliability_suite.results import read_results
from reliability_suite.tracking.rescoring import RescoredRun
from tests.dimensions.scripted import failed, write_image
from tests.support import REPOSITORY, edit_json, read_rows, write_rows
from tests.tracking.answering import configure, eager, gate, mute, write_data

BIAS, F1 = "pope.random.yes_bias", "pope.random.f1"
QUESTIONS = Path("pope/coco_pope_random.json")


@pytest.fixture(autouse=True)
def _data(_in_an_empty_folder):
    write_data()


def edit_results(run, change):
    results = json.loads(Path(run, "results.json").read_text())
    change(results)
    Path(run, "results.json").write_text(json.dumps(results))


def test_a_regression_within_its_limit_fails_its_own_test(run_suites):
    gate(eager(0), "base")
    model = "tests.tracking.answering:slightly_eager"
    assert run_suites(model=model).code == 0
    outcome = run_suites("--baseline=base", "--junitxml=junit.xml", model=model)
    assert (outcome.code, outcome.gates("fail")) == (1, {BIAS, F1})
    assert len(ElementTree.parse("junit.xml").findall(".//testcase/failure")) == 2
    found, comparison = outcome.results["gates"][BIAS], outcome.results["baseline"]
    assert (found["regressed"], found["missed"]) == (True, False)
    change = comparison["changes"][BIAS]
    assert (change["before"], change["after"], change["mended"]) == (0, 20 / 300, [])
    assert set(change["broken"]) == {str(2 * number + 1) for number in range(20)}
    assert set(comparison["replies"]["pope.random"].values()) == {"No"}
    assert 0.01 < change["detectable"] < 20 / 300


def test_a_gate_can_set_its_own_tolerance_and_keep_its_default_limit():
    gate(eager(0), "base")
    configure(gates='"*.f1" = { tolerance = "10%" }')
    results = gate(eager(20), baseline="base")
    assert failed(results) == {BIAS}
    assert (results.gates[F1].source, results.gates[F1].limit.min) == ("default", 0.8)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ('"*.f1" = { tolerance = 1 }', 'write 1 as "1%"'),
        ('"*.precision" = { tolerance = 0.1 }', "tolerance and no limit"),
    ],
)
def test_a_tolerance_that_checks_nothing_is_an_error(entry, message):
    configure(gates=entry)
    with pytest.raises(SettingsError, match=message):
        gate(eager(0))


def test_a_default_limit_that_the_baseline_misses_is_gated_on_regression_alone():
    assert failed(gate(eager(50), "base")) == {BIAS}
    same = gate(eager(52), baseline="base")
    assert (same.verdict, same.gates[BIAS].known_failure) == ("pass", True)
    assert "known failure" in same.reason
    assert BIAS in failed(gate(eager(70), baseline="base"))
    configure(gates=f'"{BIAS}" = {{ min = -0.1, max = 0.1 }}')
    assert failed(gate(eager(50), baseline="base")) == {BIAS}


def test_a_limit_that_only_the_new_run_misses_fails_though_the_change_is_small():
    gate(eager(30), "base")
    assert failed(gate(eager(31), baseline="base")) == {BIAS}


@pytest.mark.parametrize(
    ("model", "failing"), [(mute(), {BIAS, F1, "pope.random.invalid_rate"}), (eager(150), {BIAS, F1})]
)
def test_a_broken_model_fails_even_against_itself(model, failing):
    gate(model, "base")
    assert failed(gate(model, baseline="base")) == failing


@pytest.mark.slow
def test_the_demo_passes_against_itself_and_scores_the_same_again(run_suites):
    Path("reliability.toml").unlink()
    assert run_suites("--profile=smoke", "--out=base", model=None).code == 0
    stored = read_results(Path("base"))
    replay = RescoredRun("base", stored, load_settings(Options())[0].scorers)
    ids = {name: list(replay.items(name)) for name in replay.probes}
    for dimension in replay.scorers.values():
        for name, metric in replay.measure(dimension, ids).metrics.items():
            assert metric == stored.metrics[name] or stored.metrics[name].skip or metric.skip, name

    outcome = run_suites("--profile=smoke", "--baseline=base/results.json", model=None)
    comparison = outcome.results["baseline"]
    assert (outcome.code, comparison["not_compared"], comparison["decoding"]) == (0, {}, {})
    assert comparison["changes"].keys() >= outcome.gates("pass")
    assert {(one["verdict"], one["before"] == one["after"]) for one in comparison["changes"].values()} == {
        ("steady", True)
    }


def test_a_baseline_is_one_file_whose_replies_are_scored_again(tmp_path, monkeypatch):
    gate(eager(0), "base")

    def as_an_older_reader_saw_it(results):
        results["metrics"][F1]["value"] = 0.1
        for item in results["sections"]["pope.random"]["items"]:
            item["reading"] = None

    edit_results("base", as_an_older_reader_saw_it)
    (tmp_path / "elsewhere").mkdir()
    shutil.copy("base/results.json", "elsewhere/release.json")
    monkeypatch.chdir("elsewhere")
    write_data()
    QUESTIONS.write_bytes(b"\xef\xbb\xbf" + QUESTIONS.read_bytes().replace(b"\n", b"\r\n"))
    results = gate(eager(20), baseline="release.json")
    assert (results.baseline.changes[F1].before, failed(results)) == (1, {BIAS, F1})


@pytest.mark.parametrize(("first", "second"), [("smoke", "release"), ("release", "smoke")])
def test_profiles_compare_on_their_shared_items(first, second):
    gate(eager(40), "base", profile=first)
    results = gate(eager(40), baseline="base", profile=second)
    assert results.baseline.shared == {"pope.random": 120}
    assert all(one.before == one.after for one in results.baseline.changes.values())


def test_a_smaller_baseline_makes_the_run_incomplete(run_suites):
    gate(eager(40), "base", profile="smoke")
    results = gate(eager(40), baseline="base")
    size = len(results.sections["pope.random"].items)
    assert results.omissions == [f"the baseline has 120 of the {size} items of pope.random"]
    run_suites("--baseline=base", "--require-complete").assert_error(f"but {results.omissions[0]}")


def relabel():
    rows = read_rows(QUESTIONS)
    write_rows(QUESTIONS, [rows[0] | {"label": "no"}, *rows[1:]])


@pytest.mark.parametrize(
    ("alter", "message"),
    [
        (relabel, r"data differ: for pope\.random, coco_pope_random\.json changed"),
        (
            lambda: write_image(Path("coco/val2014/3.png"), 999),
            r"data differ: item [67] of pope\.random has another image",
        ),
        (
            lambda: configure('pope.prompt = "Q: {question}"'),
            r"prompts differ: item \d+ of pope\.random was .* and is 'Q: ",
        ),
        (
            lambda: configure(gates='[model]\nsystem_prompt = "Be brief."'),
            "model.system_prompt was unset and is 'Be brief.'",
        ),
    ],
)
def test_other_data_or_prompts_are_refused_before_any_decoding(alter, message):
    gate(eager(0), "base")
    alter()
    with pytest.raises(DataError, match=message):
        gate(object(), baseline="base")


def test_other_decoding_is_allowed_and_shown():
    gate(eager(0), "base")
    configure("decoding.length = 64")
    results = gate(eager(0), baseline="base")
    assert (results.verdict, results.baseline.decoding["pope.random"]["length"]) == ("pass", (512, 64))


def test_a_dimension_that_the_baseline_lacks_makes_the_run_incomplete(run_suites):
    gate(eager(0), "base")
    Path("reliability.toml").write_text(
        Path("reliability.toml").read_text().replace('"pope.popular.*" = "off"', "")
    )
    results = gate(eager(0), baseline="base")
    assert (results.verdict, results.omissions) == ("pass", ["the baseline has no item of pope.popular"])
    assert "pope.popular.f1" in results.baseline.not_compared
    run_suites("--baseline=base", "--require-complete").assert_error(
        "set, but the baseline has no item of pope.popular"
    )
    run_suites("--baseline=base", "-k", "popular").assert_error("shares no item with base")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: shutil.rmtree(path.parent), "base is missing"),
        (lambda path: path.write_text(path.read_text()[:999]), "not valid JSON"),
        (lambda path: path.write_text("[]"), "expected a JSON object"),
        (lambda path: edit_json(path, format=2), "has format 2"),
        (lambda path: edit_json(path, verdict="error", error="the run did not finish"), "did not finish"),
        (lambda path: edit_json(path, verdict="fail", stopped=[F1]), "did not finish"),
        (lambda path: edit_json(path, verdict="error", error="x", reason="no GPU"), "ended in an error"),
    ],
)
def test_a_bad_baseline_is_one_clear_error(run_suites, damage, message):
    gate(eager(0), "base")
    damage(Path("base/results.json"))
    run_suites("--baseline=base").assert_error(message, code=4)


def test_a_damaged_item_is_named(run_suites):
    gate(eager(0), "base")
    edit_results("base", lambda results: results["sections"]["pope.random"]["items"][0].pop("label"))
    run_suites("--baseline=base").assert_error(
        "results.json: sections.pope.random.0.label is missing", code=4
    )


def test_an_empty_baseline_option_is_an_error(run_suites):
    run_suites("--baseline=").assert_error("--baseline is empty", code=4)


@pytest.mark.parametrize("named", ["out", "out/results.json", "link", "./out/../out"])
def test_out_never_overwrites_the_baseline(run_suites, named):
    gate(eager(0), "out")
    Path("link").symlink_to("out")
    kept = {path: path.read_bytes() for path in Path("out").iterdir()}
    outcome = run_suites(f"--baseline={named}")
    assert (outcome.code, outcome.output.count("--out would overwrite")) == (4, 1)
    with pytest.raises(SettingsError, match="would overwrite"):
        gate(eager(0), "out", baseline=named)
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == kept


@pytest.mark.slow
def test_workers_and_last_failed_see_a_regression():
    gate(eager(0), "base")
    pytest_run = [
        sys.executable,
        "-m",
        "pytest",
        str(REPOSITORY / "suites/test_pope.py"),
        "-o",
        f"cache_dir={Path('cache').absolute()}",
    ]
    pytest_run += [
        "-o",
        f"pythonpath={REPOSITORY}",
        "--model=tests.tracking.answering:slightly_eager",
        "--baseline=base",
    ]
    for extra, summary in ((["-n2"], "2 failed, 1 passed"), (["--lf"], "2 failed, 7 deselected")):
        assert summary in subprocess.run([*pytest_run, *extra], capture_output=True, text=True).stdout

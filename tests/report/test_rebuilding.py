import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from reliability_suite.report import write_report
from reliability_suite.report.new_limits import AFTERWARDS
from tests.report.runs import KNOWN, REGRESSED, concluded, measured, with_baseline, written


@pytest.fixture
def rebuild(command):
    def run(gates=None):
        Path("limits.toml").write_text(f"[gates]\n{gates}")
        return command("report", "run", "--out=out", *(["--suite-config=limits.toml"] if gates else []))

    return run


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_a_run_is_rebuilt_the_same_without_its_data_or_torch(evidence):
    with_baseline(evidence)
    Path("images").mkdir()
    for item in (item for section in evidence.sections.values() for item in section.items):
        item.image = shutil.copy(item.image, f"images/{item.image_hash}.jpg")
    assert "data:image/jpeg" in written(evidence, "run")[2]
    shutil.rmtree("images")
    original = files("run")

    code = "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules))"
    code += "; from reliability_suite import cli; cli.main()"
    done = subprocess.run([sys.executable, "-c", code, "report", "run"], capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()[-1]) == (1, "False")
    (rebuilt,) = Path("reports").iterdir()
    assert files(rebuilt) == original == files("run")


def test_new_limits_change_the_verdict_and_nothing_about_the_run(evidence, rebuild):
    measured(evidence, "chair.recall", 0.5)
    history = {"command": "pytest suites/", "versions": {"torch": "2.6"}}
    results = concluded(evidence).model_copy(update=history | {"created": datetime(2025, 1, 2, tzinfo=UTC)})
    write_report(results, Path("run"))
    assert rebuild().code == 1

    looser = rebuild('"chair.recall" = { min = 0.4 }')
    assert (looser.code, AFTERWARDS in looser.output) == (0, True)
    assert looser.results.items() >= (history | {"created": "2025-01-02T00:00:00Z"}).items()
    assert looser.results["settings"]["gates"]["chair.recall"]["min"] == 0.4
    assert looser.results["gates"][REGRESSED]["limit"]["min"] == 0.9  # the run's own stays

    added = rebuild('"chair.recall" = "off"\n"chair.caption_length" = { min = 500 }')
    assert (added.code, added.gates("fail")) == (1, {"chair.caption_length"})


@pytest.mark.parametrize("name", ["language.error_rate", "pope.popular.f1", "pope.popular.accuracy"])
def test_a_new_limit_on_what_was_not_measured_is_an_error(evidence, rebuild, name):
    del evidence.sections["pope.popular"]
    evidence.metrics = {key: metric for key, metric in evidence.metrics.items() if "pope.popular" not in key}
    evidence.selected = [key for key in evidence.selected if key in evidence.metrics]
    written(evidence, "run")
    assert rebuild().code == 0
    rebuild(f'"{name}" = {{ max = 0.99 }}').assert_error(f"sets {name}, but the run did not measure that")


def test_no_limit_mends_an_error_a_failed_test_or_an_early_stop(evidence, rebuild):
    looser = f'"{REGRESSED}" = {{ min = 0.1 }}'
    written(evidence.model_copy(update={"other_failures": 1}), "run")
    assert rebuild(looser).code == 1
    written(evidence, "run", require_complete=True)
    rebuild(looser).assert_error("--require-complete is set")
    measured(evidence, REGRESSED, 0.2)
    evidence.stopped = [REGRESSED]
    written(evidence, "run")
    rebuild(looser).assert_error("stopped early, so it cannot be judged by other limits")


def test_the_baseline_still_applies_under_new_limits(evidence, rebuild):
    with_baseline(evidence)
    written(evidence, "run")
    outcome = rebuild(f'"{REGRESSED}" = {{ min = 0.1 }}\n"{KNOWN}" = {{ max = 0.35 }}')
    assert outcome.gates("fail") == {REGRESSED, KNOWN}  # a limit of the user's has no known failures
    rebuild(f'"{REGRESSED}" = {{ min = 0.1, tolerance = 0.5 }}').assert_error("run again with --baseline")


@pytest.mark.parametrize(
    ("gates", "message"),
    [("#", "limits.toml has no [gates]"), ('"chair.recal" = "off"', "did you mean 'chair.recall'")],
)
def test_bad_limits_are_one_error(evidence, rebuild, gates, message):
    written(evidence, "run")
    rebuild(gates).assert_error(message)


def test_a_missing_run_leaves_no_earlier_pass_behind(evidence, rebuild):
    written(evidence)
    rebuild().assert_error("run is missing")


@pytest.mark.parametrize(("run", "out"), [("run", "run"), ("run/results.json", "run"), ("run", "earlier")])
def test_neither_the_run_nor_its_baseline_is_overwritten(evidence, command, run, out):
    written(evidence, "earlier")
    with_baseline(evidence)
    written(evidence, "run")
    before = files(out)
    outcome = command("report", run, f"--out={out}")
    assert (outcome.code, "would overwrite" in outcome.output, files(out)) == (2, True, before)

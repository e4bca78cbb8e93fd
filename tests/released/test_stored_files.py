"""What commit d0c7a99 wrote: two runs of the demo, their store, and a repository with the first pinned."""

import shutil
from pathlib import Path

import pytest

from reliability_suite.common import demo
from reliability_suite.results import read_results
from tests.adopting.conftest import python
from tests.gating.conftest import command, run_suites
from tests.support import DEMO_DATA

__all__ = ["command", "python", "run_suites"]

GARBLED = "language.garbled_rate"
KNOWN = {"language.repetition_rate", "demographics.1.25.gender_gap"}


@pytest.fixture(autouse=True)
def _unpacked(_in_an_empty_folder):
    shutil.unpack_archive(Path(__file__).with_name("d0c7a99.tar.xz"), filter="data")
    Path("data").symlink_to(DEMO_DATA)


def test_its_runs_are_reported_compared_and_pinned(command):
    assert command("report", "second", "--out=out").code == 0
    assert read_results(Path("out")).metrics == read_results(Path("second")).metrics
    assert "Of 33 gates, 0 regressed and 0 improved" in command("compare", "first", "second").output
    assert command("history", "first", "second").code == 0
    assert all(name in command("pin", "first", "--replace").output for name in KNOWN)

    Path("limits.toml").write_text('[gates]\n"chair.recall" = { min = 1 }')
    stricter = command("report", "first", "--suite-config=limits.toml", "--out=out")
    assert (stricter.gates("fail"), stricter.gates("deselected")) == (KNOWN | {"chair.recall"}, {GARBLED})


def test_its_baseline_and_its_traces_serve_a_new_run(run_suites):
    outcome = run_suites(
        "--baseline=first", "--store=traces", "--limit=28", "-knot garbled", model=demo.CHECKPOINT
    )
    results = outcome.results
    assert (results["counts"]["reused"], results["counts"]["generated"]) == (160, 0)
    assert (outcome.code, results["baseline"]["not_compared"]) == (0, {})
    assert {name for name, gate in results["gates"].items() if gate["known_failure"]} == KNOWN


def test_its_baseline_packed_judges_as_it_did(run_suites, command):
    assert command("pin", "repository/reliability-baseline.json", "--to=packed.json").code == 0
    plain, packed = (
        run_suites(
            f"--baseline={name}", "--store=traces", "--limit=28", "-knot garbled", model=demo.CHECKPOINT
        ).results
        for name in ("repository/reliability-baseline.json", "packed.json")
    )
    assert (packed["verdict"], packed["gates"]) == ("pass", plain["gates"])
    assert packed["baseline"]["changes"] == plain["baseline"]["changes"]


@pytest.mark.slow
def test_its_repository_gates_with_its_own_suites_settings_and_baseline(python):
    own = python("pytest", "suites/", "--collect-only", "-q", f"--model={demo.CHECKPOINT}", cwd="repository")
    assert own.code == 0
    assert all(f"[{name}]" in own.output for name in ("dynahall.counting.accuracy", GARBLED))

    options = [
        "--baseline=reliability-baseline.json",
        "--suite-config=../reliability.toml",
        "--store=../traces",
    ]
    options += [f"--model={demo.CHECKPOINT}", "--limit=28", "-knot garbled", "--out=../out"]
    outcome = python("pytest", "suites/", *options, cwd="repository")
    assert (outcome.code, outcome.results["counts"]["generated"]) == (0, 0)
    assert {name for name, gate in outcome.results["gates"].items() if gate["known_failure"]} == KNOWN

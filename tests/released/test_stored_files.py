"""Two runs of the demo and their store, as commit d0c7a99 wrote them. The first was the baseline."""

import shutil
from pathlib import Path

import pytest

from reliability_suite.common import demo
from reliability_suite.results import read_results
from tests.gating.conftest import command, run_suites
from tests.support import DEMO_DATA

__all__ = ["command", "run_suites"]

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

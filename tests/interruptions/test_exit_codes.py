"""1 is a measured failure, and nothing else."""

import subprocess
import sys
from pathlib import Path
from uuid import uuid4

import pytest
import typer

from tests.gating.test_verdicts import own_suite
from tests.interruptions.conftest import MODEL
from tests.support import REPOSITORY

GATE = "@pytest.mark.gates('chair.recall')\ndef test_it(gate): gate.check()\n"


def raising(error):
    def action(*_, **__):
        raise error

    return action


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (KeyError("oops"), "ERROR: unexpected KeyError: 'oops'"),
        (typer.Abort(), "Aborted"),
        (SystemExit(0), "ERROR: unexpected SystemExit: 0"),
        (SystemExit(1), "ERROR: unexpected SystemExit: 1"),
        (PermissionError(13, "Permission denied", "x"), "ERROR: [Errno 13] Permission denied: 'x'"),
    ],
)
def test_a_command_that_breaks_down_exits_with_2(project, command, at, error, message):
    at("planning", raising(error))
    outcome = command("generate", MODEL)
    assert (outcome.code, message in outcome.output) == (2, True), outcome.output


def test_an_unexpected_exception_while_measuring_is_an_error_with_one_traceback(chair, at):
    at("scoring", raising(KeyError("oops")))
    outcome = chair()
    assert (outcome.code, outcome.results["verdict"]) == (2, "error")
    assert "KeyError: 'oops'" in outcome.results["error"]
    assert outcome.output.count("ERROR at setup") == 1


@pytest.mark.parametrize("body", ["1 / 0", "yield; 1 / 0"])
def test_a_broken_fixture_is_an_error_though_the_gates_pass(project, run_suites, body):
    suite = own_suite(f"{GATE}@pytest.fixture\ndef broken(): {body}\ndef test_own(broken): pass")
    outcome = run_suites(suites=suite)
    assert (outcome.code, outcome.gates("pass")) == (2, {"chair.recall"})
    assert outcome.results["error"] == "a fixture of test_own broke down: ZeroDivisionError: division by zero"


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--continue-on-collection-errors"], ["-n1"]])
def test_a_file_that_cannot_be_collected_is_an_error(project, run_suites, options):
    suite = own_suite(GATE)
    name = f"test_{uuid4().hex}.py"  # an earlier run in this process would leave its module behind
    Path("own", name).write_text("import no_such_module")
    outcome = run_suites(*options, suites=suite)
    assert (outcome.code, outcome.results["error"]) == (2, f"pytest could not collect {name}")


@pytest.mark.slow
def test_a_test_that_kills_its_worker_is_an_error(project, run_suites):
    outcome = run_suites("-n1", suites=own_suite(f"{GATE}def test_own(): import os; os._exit(1)"))
    assert (outcome.code, outcome.results["error"]) == (2, "the worker that ran test_own broke down")


def test_an_exception_that_escapes_pytest_exits_with_2(chair, monkeypatch):
    monkeypatch.setattr("reliability_suite.runs.run.conclude", raising(KeyError("oops")))
    with pytest.raises(SystemExit) as stop:
        chair()
    assert stop.value.code == 2
    assert "unexpected KeyError" in Path("out/results.json").read_text()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
@pytest.mark.parametrize("start", [["pytest", REPOSITORY / "suites"], ["reliability_suite", "run"]])
def test_a_log_on_a_full_disk_exits_with_2(project, start):
    with Path("/dev/full").open("w") as full:
        arguments = [sys.executable, "-m", *start, MODEL, "--out=out", "-pno:cacheprovider"]
        assert subprocess.run(arguments, stdout=full, stderr=full).returncode == 2
    assert "No space left" in Path("out/results.json").read_text()

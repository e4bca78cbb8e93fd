"""Ctrl-C, SIGTERM and a kill: one message, an error, and nothing decoded twice."""

import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from signal import SIGINT, SIGKILL, SIGTERM, raise_signal

import pytest

from reliability_suite.common import demo, signals
from reliability_suite.evaluation import evaluate
from tests.gating.test_verdicts import own_suite
from tests.interruptions.conftest import BEFORE_THE_THIRD_BATCH, MODEL, PAUSING, PYTEST, stored
from tests.support import REPOSITORY

MESSAGES = {SIGINT: "stopped by Ctrl-C", SIGTERM: "stopped by SIGTERM"}


def handlers():
    return [signal.getsignal(one) for one in MESSAGES]


def send(which):
    assert callable(signal.getsignal(which))  # or it would end this process
    raise_signal(which)


@pytest.mark.parametrize("which", MESSAGES)
@pytest.mark.parametrize(
    ("stage", "finished"),
    [
        ("planning", 0),
        ("loading", 0),
        ("decoding", BEFORE_THE_THIRD_BATCH),
        ("scoring", 16),
        ("reporting", 16),
    ],
)
def test_a_signal_at_any_stage(chair, at, stage, finished, which):
    before = handlers()
    at(stage, lambda: send(which))
    chair().assert_error(MESSAGES[which])
    assert [MESSAGES[which] in path.read_text() for path in Path("out").iterdir()] == [True] * 3
    assert handlers() == before
    again = chair()
    assert (again.code, again.results["counts"]["generated"]) == (0, 16 - finished)


@pytest.mark.parametrize("arguments", [["generate"], ["sweep"], ["check"], ["run", "--capture=sys"]])
def test_a_signal_in_a_command(project, command, at, arguments):
    at("loading", lambda: send(SIGTERM))
    outcome = command(*arguments, MODEL)
    assert (outcome.code, outcome.output.count(MESSAGES[SIGTERM])) == (2, 1)
    assert "Traceback" not in outcome.output


@pytest.mark.parametrize("instead", [None, ImportError("half an import")])
def test_a_signal_that_a_library_swallows_still_ends_the_run(chair, command, at, instead):
    def swallow():
        with suppress(BaseException):
            send(SIGTERM)
        if instead:
            raise instead

    at("decoding", swallow)
    outcome = command("generate", MODEL, "--gates=chair.*")
    assert (outcome.code, outcome.output.count(MESSAGES[SIGTERM])) == (2, 1)
    assert "Traceback" not in outcome.output
    assert stored() == BEFORE_THE_THIRD_BATCH + (0 if instead else 4)


@pytest.mark.parametrize("arguments", [["generate", "--gates=chair.*"], ["run", "--capture=sys", "-kchair"]])
def test_a_signal_during_a_finalizer_is_one_message(chair, command, at, monkeypatch, recwarn, arguments):
    class Collected:
        def __del__(self):
            send(SIGTERM)

    def collect():
        Collected()

    monkeypatch.setattr(sys, "unraisablehook", sys.__unraisablehook__)
    at("decoding", collect)
    outcome = command(*arguments, MODEL)
    assert (outcome.code, outcome.output.count(MESSAGES[SIGTERM])) == (2, 1)
    assert "Traceback" not in outcome.output
    assert pytest.PytestUnraisableExceptionWarning not in [one.category for one in recwarn]
    assert sys.unraisablehook is sys.__unraisablehook__


def test_another_fault_in_a_finalizer_is_still_shown(monkeypatch):
    class Collected:
        def __del__(self):
            raise ValueError

    shown = []
    monkeypatch.setattr(sys, "unraisablehook", lambda dropped: shown.append(dropped.exc_type))
    with signals.interruptible():
        Collected()
    assert shown == [ValueError]


def test_a_repeated_signal_does_not_cut_the_report_short(chair, at):
    at("scoring", lambda: send(SIGTERM))
    at("reporting", lambda: send(SIGTERM))
    outcome = chair()
    outcome.assert_error(MESSAGES[SIGTERM])
    assert outcome.results["counts"]["generated"] == 16


def test_a_later_signal_ends_the_process_at_once(monkeypatch):
    passed_on = []
    monkeypatch.setattr(signals, "_SECONDS_OF_GRACE", -1)
    monkeypatch.setattr(signal, "raise_signal", lambda which: passed_on.append(signal.getsignal(which)))
    with signals.interruptible():
        with pytest.raises(KeyboardInterrupt):
            send(SIGINT)
        send(SIGINT)
    assert passed_on == [signal.SIG_DFL]


def test_a_handler_of_the_hosts_stays_in_charge(chair, at):
    heard = []
    before = signal.signal(SIGTERM, lambda *_: heard.append(1))
    try:
        at("decoding", lambda: send(SIGTERM))
        assert (chair().code, heard) == (0, [1])
    finally:
        signal.signal(SIGTERM, before)


def test_evaluate_leaves_signals_to_the_training_loop(project, at):
    before, during = handlers(), []
    at("decoding", lambda: (during.extend(handlers()), send(SIGINT)))
    with pytest.raises(KeyboardInterrupt) as caught:
        evaluate(demo.CHECKPOINT, out="out")
    assert (during, caught.type) == (before, KeyboardInterrupt)
    assert MESSAGES[SIGINT] in json.loads(Path("out/results.json").read_text())["error"]


def test_a_pytest_run_that_gates_nothing_keeps_its_handlers():
    suite = own_suite(
        "from signal import *\n"
        "def test_it(): assert (getsignal(SIGTERM), getsignal(SIGINT)) == (SIG_DFL, default_int_handler)"
    )
    assert pytest.main([suite, "-pno:cacheprovider"]) == 0


def test_sigterm_ends_an_xdist_run_that_gates_nothing_as_it_always_did(paused):
    suite = own_suite("from tests.interruptions.pausing import _pause\ndef test_it(): _pause()")
    run = paused("planning", "pytest", suite, "-n1")
    run.terminate()
    assert (run.resumed().code, Path("reports").exists()) == (-SIGTERM, False)


@pytest.mark.slow
@pytest.mark.parametrize("which", [SIGTERM, SIGKILL])
def test_a_real_process_leaves_no_pass_and_loses_only_its_batch(chair, paused, which):
    assert chair("--store=other").code == 0
    run = paused("decoding", *PYTEST, MODEL)
    run.send_signal(which)
    outcome = run.outcome()
    if which == SIGTERM:
        outcome.assert_error(MESSAGES[which])
    assert outcome.results["verdict"] == "error"
    assert chair().results["counts"]["generated"] == 16 - BEFORE_THE_THIRD_BATCH


@pytest.mark.slow
def test_ctrl_c_in_a_real_command(chair, paused):
    run = paused("decoding", PAUSING, "generate", MODEL, "--gates=chair.*")
    run.send_signal(SIGINT)
    outcome = run.outcome()
    assert (outcome.code, outcome.output.count(MESSAGES[SIGINT])) == (2, 1)
    assert chair().results["counts"]["generated"] == 16 - BEFORE_THE_THIRD_BATCH


@pytest.mark.slow
@pytest.mark.parametrize(("kill", "which"), [(os.killpg, SIGINT), (os.kill, SIGTERM), (os.kill, SIGKILL)])
def test_xdists_workers_end_with_their_controller(chair, paused, kill, which):
    run = paused("decoding", *PYTEST, MODEL, "-n2")
    kill(run.pid, which)
    outcome, finished = run.outcome(), stored()
    if which != SIGKILL:
        outcome.assert_error(MESSAGES[which])
    assert (outcome.results["verdict"], "Traceback" in outcome.output) == ("error", False), outcome.output
    assert 0 < chair().results["counts"]["reused"] == finished < 16


@pytest.mark.slow
def test_xdists_controller_knows_of_a_gate_run_that_names_no_option(paused):
    run = paused("planning", "pytest", REPOSITORY / "suites", f"-p{PAUSING}", "-pno:cacheprovider", "-n1")
    run.terminate()
    outcome = run.outcome()
    assert (outcome.code, outcome.output.count(MESSAGES[SIGTERM])) == (2, 1), outcome.output

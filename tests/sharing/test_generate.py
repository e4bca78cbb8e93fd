from pathlib import Path

import pytest

from reliability_suite.common import demo

MODEL = f"--model={demo.CHECKPOINT}"


def test_it_decodes_what_the_named_gates_need_and_gates_nothing(project, command, run_suites):
    outcome = command("generate", MODEL, "--gates=chair.*", "--limit=6", "--store=kept")
    assert (outcome.code, "6 generated; all 6 requests are in" in outcome.output) == (0, True)
    assert not Path("reports").exists()
    counts = run_suites("-kchair", "--limit=6", "--store=kept").results["counts"]
    assert (counts["reused"], counts["generated"]) == (6, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([MODEL, "--gates=chiar.*"], "'chiar.*' matches no gate"),
        (["--model=tests.gating.adapters:Demo"], "has no fingerprint"),
        ([], "no model is named"),
        ([MODEL, "--store=objects.txt"], "cannot be used"),
    ],
)
def test_bad_input_is_one_clear_error(project, command, arguments, message):
    outcome = command("generate", *arguments)
    assert (outcome.code, outcome.output.count(message)) == (2, 1)


def test_a_launchers_variable_must_be_a_number(project, command, monkeypatch):
    monkeypatch.setenv("RANK", "first")
    assert "RANK is 'first'" in command("generate", MODEL).output

"""A probe that a user's settings name."""

import os
import shutil
from pathlib import Path

import pytest

from reliability_suite.dimensions.own.matching import CHECKS
from tests.support import always_reply, read_rows, write_rows

GATE = '"own.shapes.accuracy" = { min = 0.8 }\n'


@pytest.fixture
def probe(project):
    """Writes the settings, for POPE's questions in a probe's format."""
    rows = {
        (row["image"], row["text"]): row["label"]
        for row in read_rows(Path("data/pope/coco_pope_random.json"))
    }
    questions = [
        {"image": f"coco/val2014/{image}", "prompt": text, "answer": label}
        for (image, text), label in rows.items()
    ]
    write_rows(Path("data/shapes.jsonl"), questions)

    def settings(check="yes_no", gate=GATE):
        project(f'{gate}[own.shapes]\nquestions = "data/shapes.jsonl"\ncheck = "{check}"\n')

    settings()
    return settings


def test_it_scores_as_pope_does_on_the_same_questions(probe, run_suites):
    run = run_suites("-k", "own or pope.random")
    ours, pope = (run.results["metrics"][name] for name in ("own.shapes.accuracy", "pope.random.accuracy"))
    assert (ours["value"], ours["n"]) == (pope["value"], 48)
    assert {"own.shapes.accuracy", "own.shapes.invalid_rate"} <= run.gates("pass")
    assert "Your probe shapes" in Path("out/report.html").read_text()


def test_a_function_decides_and_a_regression_is_caught(probe, run_suites, command, checkpoint):
    code = "open('ran', 'w').close()\ndef starts(reply, answer): return reply.lower().startswith(answer)"
    Path("checks.py").write_text(code)
    probe("checks.py:starts", gate='"own.shapes.accuracy" = { min = 0.1 }\n')
    assert run_suites("-k", "own").code == 0
    shutil.move("out", "before")
    always_reply(checkpoint, "Yes")
    worse = run_suites("-k", "own", "--baseline=before", model=checkpoint)
    assert worse.results["gates"]["own.shapes.accuracy"]["regressed"]
    assert worse.results["metrics"]["own.shapes.accuracy"]["value"] == 0.5

    Path("ran").unlink()
    assert "own.shapes.accuracy" in command("compare", "before", "out").output
    assert command("report", "out").code == 1
    assert not Path("ran").exists(), "a results file must not be able to run code"


def test_a_checks_file_is_a_module_like_any_other(probe, run_suites):
    Path("checks.py").write_text(
        "from __future__ import annotations\n"
        "import dataclasses, pickle\n"
        "@dataclasses.dataclass\n"
        "class Verdict:\n"
        "    right: bool\n"
        "def right(reply, answer): return pickle.loads(pickle.dumps(Verdict(bool(__spec__.loader)))).right\n"
        "if __name__ == '__main__': raise ValueError\n"
    )
    probe("checks.py:right")
    assert run_suites("-k", "own", "--limit=4").results["metrics"]["own.shapes.accuracy"]["value"] == 1


def test_an_edit_counts_though_size_and_time_are_unchanged(probe, run_suites, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    probe("checks.py:right")
    for verdict in (1, 0):
        Path("checks.py").write_text(f"def right(reply, answer): return bool({verdict})")
        os.utime("checks.py", (1e9, 1e9))
        metrics = run_suites("-k", "own", "--limit=4").results["metrics"]
        assert metrics["own.shapes.accuracy"]["value"] == verdict


def test_silence_fails(probe, run_suites, checkpoint):
    always_reply(checkpoint, "")
    assert run_suites("-k", "own", model=checkpoint).gates("fail") == {
        "own.shapes.accuracy",
        "own.shapes.invalid_rate",
    }


def test_a_probe_without_a_limit_is_an_error(probe, run_suites):
    probe(gate="")
    run_suites().assert_error('add "own.shapes.accuracy"', code=4)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def right(reply, answer): return 'no'", "must return True, False or None, not 'no'"),
        ("def right(reply, answer): return 1 / 0", "raised ZeroDivisionError"),
        ("def other(): ...", "has no function right"),
        ("import not_a_module", "raised ModuleNotFoundError"),
    ],
)
def test_a_broken_function_is_one_error(probe, run_suites, code, message):
    Path("checks.py").write_text(code)
    probe("checks.py:right")
    run_suites("-k", "own", "--limit=4").assert_error(message)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"answer": "maybe"}, "line 1: the check is yes_no"),
        ({"answer": []}, "line 1: answer"),
        (None, "line 2: an earlier row"),
    ],
)
def test_a_bad_row_is_named(probe, run_suites, change, message):
    first, *_ = read_rows(path := Path("data/shapes.jsonl"))
    write_rows(path, [first | change] if change else [first, first])
    run_suites("-k", "own").assert_error(message)


@pytest.mark.parametrize(
    ("check", "reply", "answer", "right"),
    [
        ("exact", "**Stop.**", "stop", True),
        ("exact", "<think>go?</think> Stop", "STOP", True),
        ("exact", "Do not stop", "stop", False),
        ("exact", "Why not", "why_not?", True),
        ("exact", "...", "stop", None),
        ("exact", "-1.5", "1.5", False),
        ("exact", "Cafe\u0301", "caf\u00e9", True),
        ("contains", "It says No Entry.", "no entry", True),
        ("contains", "A stopwatch", "stop", False),
        ("contains", "It is 1.5 m", "5", False),
        ("yes_no", "There is no dog.", "No", True),
        ("yes_no", "Blue", "no", None),
    ],
)
def test_the_built_in_checks(check, reply, answer, right):
    assert CHECKS[check](reply, answer) is right

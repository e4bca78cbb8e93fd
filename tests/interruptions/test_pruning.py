"""`reliability-suite store list` and `store prune`."""

import io
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from reliability_suite.common import demo
from reliability_suite.dimensions.language.endpoint import JudgeSettings
from reliability_suite.dimensions.language.judge import Judge
from reliability_suite.dimensions.language.verdicts import ERROR_TYPES, Judgement
from reliability_suite.storage.inventory import entries_in
from reliability_suite.storage.log import ROOT, Label, RecordLog
from tests.interruptions.conftest import STORE
from tests.interruptions.disks import read_only


def journal(letter):
    return RecordLog(STORE, letter * 32, Label, label=Label(name=letter))


def age(days):
    for path in STORE.rglob("*"):
        os.utime(path, (time.time(), path.stat().st_mtime - days * 86400))


def left():
    return "".join(entry.label.name for entry in entries_in(STORE))


@pytest.fixture
def three():
    """a, b and c hold a little over 1 KB each, and were last used 10, 20 and 30 days ago."""
    for letter in "cba":
        with (one := journal(letter)).using():
            one.add({"key": Label(name="x" * 1000)})
        age(10)


def test_the_list_shows_models_and_judges_even_of_a_read_only_store(chair, command, monkeypatch):
    fingerprint = chair().results["model"]["fingerprint"]
    monkeypatch.setattr(Judge, "_take_trial", lambda judge: None)
    monkeypatch.setattr(Judge, "_ask_one", lambda *_: Judgement(**dict.fromkeys(ERROR_TYPES, False)))
    Judge(JudgeSettings(url="http://127.0.0.1/v1", model="judge"), STORE).judge(["One.", "Two."])
    with read_only(STORE):
        _, judge, model, total = command("store", "list").output.splitlines()
    assert re.match(r"judge-\w{10} .* 2 verdicts", judge)
    assert re.match(rf"{fingerprint[:10]} .* KB +16 traces +Dream-VL +\w*float\d\d", model)
    assert (model.endswith(str(demo.CHECKPOINT)), total.startswith("2 entries")) == (True, True)


def test_a_run_that_decodes_nothing_counts_as_a_use(chair, command):
    chair()
    age(10)
    chair()
    assert "Removed 0 entries" in command("store", "prune", "--unused-days=5", "--yes").output
    age(10)
    assert "Removed 1 entry" in command("store", "prune", "--unused-days=5", "--yes").output
    assert chair().results["counts"]["generated"] == 16


@pytest.mark.parametrize(
    ("arguments", "kept"),
    [
        (["bb"], "ac"),
        (["a", "c" * 32], "b"),
        (["--unused-days=25"], "ab"),
        (["--keep=2.5KB"], "ab"),
        (["--keep", "1 GiB"], "abc"),
        (["--keep=0"], ""),
        (["a", "--keep=1.5kb"], "b"),
    ],
)
def test_what_is_chosen(three, command, arguments, kept):
    assert (command("store", "prune", *arguments, "--yes").code, left()) == (0, kept)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "say what to remove"),
        (["a", "d"], "'d' starts none of the ids"),
        ([""], "'' starts none of the ids"),
        (["../.."], "starts none of the ids"),
        *(
            ([f"--keep={size}"], "--keep takes a size")
            for size in ("", "20", "1,5GB", "1 000 MB", "-1GB", "lots")
        ),
        (["a", "--store=typo"], "there is no trace store"),
    ],
)
def test_bad_input_removes_nothing(three, command, arguments, message):
    outcome = command("store", "prune", *arguments, "--yes")
    assert (outcome.code, message in outcome.output, left()) == (2, True, "abc")


@pytest.mark.parametrize(("answer", "code", "kept"), [("y\n", 0, "ac"), ("\n", 2, "abc"), ("", 2, "abc")])
def test_it_shows_what_would_go_and_asks(three, command, monkeypatch, answer, code, kept):
    monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
    outcome = command("store", "prune", "b")
    assert (outcome.code, left()) == (code, kept)
    assert re.search(r"^b{10} .*\nRemove 1 entry \(1\.\d KB\)", outcome.output, re.MULTILINE)


def test_what_is_used_while_it_asks_is_kept(three, command, monkeypatch):
    def confirm(question):
        with journal("c").using():
            return True

    monkeypatch.setattr("typer.confirm", confirm)
    assert (command("store", "prune", "--unused-days=15").code, left()) == (0, "ca")


def test_a_killed_run_does_not_keep_its_traces_for_ever(three, command):
    (STORE / ROOT / "users" / f"{'a' * 32}.killed").touch()
    assert (command("store", "prune", "a", "--yes").code, left()) == (0, "bc")


def test_only_the_stores_own_files_are_removed(three, command):
    log = f"run-{'0' * 12}.jsonl"
    theirs = [STORE / log, STORE / ROOT / "notes" / log, STORE / ROOT / ("a" * 32) / "notes.jsonl"]
    theirs.append(Path("elsewhere", log))
    for path in theirs:
        path.parent.mkdir(exist_ok=True)
        path.write_text("theirs\n")
    (STORE / ROOT / ("d" * 32)).symlink_to(Path("elsewhere").absolute())
    assert "Removed 3 entries" in command("store", "prune", "--keep=0", "--yes").output
    assert (left(), [path.read_text() for path in theirs]) == ("", ["theirs\n"] * 4)


def test_the_help_does_not_wait_for_numpy():
    arguments = [sys.executable, "-Ximporttime", "-m", "reliability_suite", "store", "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert ("prune" in done.stdout, "numpy" in done.stderr) == (True, False)

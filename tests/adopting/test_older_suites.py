"""Suites that `init` copied before a gate was added."""

import re
import sys
from pathlib import Path

import pytest

RECALL, POPE = "chair.recall", "pope.random.f1"


@pytest.fixture
def older(project, command, run_suites, monkeypatch):
    """They lack one gate's test, and one dimension's file."""
    project(f'"{RECALL}" = {{ max = 0.1 }}')
    command("init", "--suites=older")
    Path("older/test_pope.py").unlink()
    chair = Path("older/test_chair.py")
    chair.write_text(re.sub(rf'@pytest.mark.gates\("{RECALL}"\)\n.*\n.*\n', "", chair.read_text()))
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield lambda *arguments, path="older": run_suites("--limit=6", *arguments, suites=path)
    for name in [name for name in sys.modules if name.partition(".")[0] == "older"]:
        del sys.modules[name]


def measured(outcome):
    return outcome.gates("pass") | outcome.gates("fail")


def test_the_missing_gates_are_run(older):
    outcome = older("--junitxml=junit.xml")
    assert (outcome.code, outcome.gates("deselected")) == (1, set())
    assert (RECALL in outcome.gates("fail"), POPE in measured(outcome)) == (True, True)
    assert Path("junit.xml").read_text().count(f'name="test_a_gate_that_the_suites_lack[{RECALL}]"') == 1


def test_a_choice_of_gates_still_holds(older):
    assert measured(older("-k", "recall")) == {RECALL}
    one_file = measured(older(path="older/test_chair.py"))
    assert (RECALL in one_file, POPE in one_file) == (True, False)
    assert measured(older(path="older/test_chair.py::test_writes_a_caption")) == {"chair.invalid_rate"}
    ignoring = measured(older("--ignore=older/test_chair.py"))
    assert (RECALL in ignoring, POPE in ignoring) == (False, True)


def test_the_suites_own_model_fixture_serves_them(older):
    with Path("older/conftest.py").open("a") as conftest:
        conftest.write(
            "\n@pytest.fixture(scope='session')\ndef model():\n"
            "    from tests.tracking.answering import mute\n    return mute()\n"
        )
    assert (
        older("-k", "random.invalid", "--model=other").results["metrics"]["pope.random.invalid_rate"]["value"]
        == 1
    )

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from reliability_suite.common import demo
from tests.gating.conftest import Outcome, command, project, run_suites
from tests.interruptions.stages import step_in
from tests.support import REPOSITORY

__all__ = ["command", "project", "run_suites"]

MODEL = f"--model={demo.CHECKPOINT}"
PAUSING = "tests.interruptions.pausing"
PYTEST = ("pytest", REPOSITORY / "suites", f"-p{PAUSING}", "-pno:cacheprovider", "--out=out", "-kchair")
STORE = Path("reports/.traces")
BEFORE_THE_THIRD_BATCH = 3 + 4  # the first replies, and one whole batch


@pytest.fixture(autouse=True)
def _usual_signals():
    """A background job inherits "ignore" for Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def chair(project, run_suites):
    """A run in this process, of 16 captions in batches of 4."""
    project(replace=("batch_size = 16", "batch_size = 4"))
    return lambda *arguments, **model: run_suites("-kchair", *arguments, **model)


@pytest.fixture
def at(monkeypatch):
    return lambda stage, action: step_in(stage, action, monkeypatch.setattr)


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def stored():
    return sum(log.read_bytes().count(b"\n") for log in STORE.rglob("*.jsonl"))


class Paused(subprocess.Popen):
    def __init__(self, stage, arguments):
        own = {"PAUSE_AT": stage, "PYTHONPATH": str(REPOSITORY), "TMPDIR": str(Path.cwd())}
        super().__init__(
            [sys.executable, "-m", *map(str, arguments)],
            env=os.environ | own,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def outcome(self):
        """The pipe stays open for as long as any process of the run lives."""
        output, _ = self.communicate(timeout=300)
        return Outcome(self.returncode, output)

    def resumed(self):
        Path("go").touch()
        return self.outcome()


@pytest.fixture
def paused():
    """Starts a run in processes of its own, and returns once `processes` of them wait at the stage."""
    started = []

    def start(stage, *arguments, processes=1):
        started.append(run := Paused(stage, arguments))
        wait_until(lambda: len(list(Path().glob("*.paused"))) >= processes or run.poll() is not None)
        assert run.poll() is None, run.outcome().output
        return run

    yield start
    for run in started:
        if not run.stdout.closed:
            with suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)
            run.communicate()

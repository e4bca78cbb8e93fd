import subprocess
import sys

import pytest

from tests.gating.conftest import Outcome, command, project, run_suites

__all__ = ["command", "project", "run_suites"]


@pytest.fixture
def python():
    """Runs a module in a process of its own, as modules of one name cannot share ours."""

    def run(*arguments, **options):
        done = subprocess.run(
            [sys.executable, "-m", *map(str, arguments)], capture_output=True, text=True, **options
        )
        return Outcome(done.returncode, done.stdout + done.stderr)

    return run

"""Run the tests that ask for a GPU. This is also the pytest plugin that selects them."""

import re
from collections.abc import Container
from pathlib import Path

import pytest
import torch

from tests.support import needs_gpu, needs_two_gpus

from . import REPOSITORY
from .job import STANDIN, CheckFailedError, Job

_ASKS_FOR_A_GPU = re.compile(r"\b(needs_gpu|needs_two_gpus|DEVICES)\b")
_WORKERS = 4


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Select by mark, since a test with "gpu" in its name may only mock one."""
    marks = needs_gpu.mark, needs_two_gpus.mark
    items[:] = [item for item in items if any(mark in marks for mark in item.iter_markers("skipif"))]


class Tally:
    def __init__(self, job: Job) -> None:
        self.job, self.passed = job, 0
        self.failed: dict[str, str] = {}
        self.skipped: dict[str, str] = {}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self.failed[report.nodeid] = report.longreprtext[-1000:]
        elif report.skipped:
            reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else "it is expected to fail"
            self.skipped[report.nodeid] = reason.removeprefix("Skipped: ")
        elif report.when == "call":
            self.passed += 1
        self.job.record(passed=self.passed, failed=self.failed, skipped=self.skipped)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self.pytest_runtest_logreport(report)


def run_pytest(job: Job, arguments: list[str], excuses: Container[str]) -> str:
    """Fail unless tests passed, and every other was skipped for one of the `excuses`."""
    tally = Tally(job)
    code = pytest.main([*arguments, "-q", "--tb=short", "-pno:cacheprovider"], [tally])
    summary = f"{tally.passed} passed, {len(tally.failed)} failed, {len(tally.skipped)} skipped"
    if code != pytest.ExitCode.OK or not tally.passed:
        raise CheckFailedError(f"{summary}; pytest's exit code is {int(code)}")
    if unexcused := {reason for reason in tally.skipped.values() if reason not in excuses}:
        raise CheckFailedError(f"{summary}: {'; '.join(sorted(unexcused))}")
    return summary


def run(job: Job) -> str:
    # The other files are not even collected, since some import packages that a GPU machine lacks.
    tests = sorted((REPOSITORY / "tests").rglob("test_*.py"))
    arguments = [str(path) for path in tests if _ASKS_FOR_A_GPU.search(path.read_text())]
    arguments += [f"--basetemp={Path('tmp').resolve()}", "--dist=worksteal"]
    if job.rehearsal:
        job.record(left_out="tests marked slow: they need a backward pass, or run the whole demo many times")
        return run_pytest(job, [*arguments, f"-p{STANDIN}", f"-p{__name__}", "-n1", "-mnot slow"], excuses=())
    excuses = [needs_two_gpus.kwargs["reason"]] if torch.cuda.device_count() == 1 else []
    return run_pytest(job, [*arguments, f"-p{__name__}", f"-n{_WORKERS}"], excuses)

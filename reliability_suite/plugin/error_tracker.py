"""Telling a test that failed from one that could not run."""

from collections.abc import Generator
from typing import Any

import pytest

from reliability_suite.common.signals import cause_of
from reliability_suite.errors import ReliabilityError
from reliability_suite.report.wording import printable


class ErrorTracker:
    """Keeps a run's first error. It reads reports, so it also works in xdist's controller."""

    def __init__(self) -> None:
        self.first: str | None = None  # why the run is an error
        self.in_the_suite = False  # whether measuring raised an error of ours
        self._shown: BaseException | None = None

    @pytest.hookimpl(tryfirst=True)  # before the terminal, which may be what failed
    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self.first = self.first or cause_of(excinfo.value)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.first = self.first or f"pytest could not collect {report.nodeid or 'the tests'}"

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.excinfo:
            report.exception_line = call.excinfo.exconly(tryshort=True).partition("\n")[0]  # type: ignore[attr-defined]
        if call.excinfo and "suite_run" in getattr(item, "fixturenames", ()):
            error = call.excinfo.value
            if isinstance(error, ReliabilityError):
                report.unmeasured = str(error)  # type: ignore[attr-defined]
                report.longrepr = printable(str(error))
            elif report.failed and error is self._shown:  # a session's fixture raises it for every test
                report.unmeasured = report.longrepr = call.excinfo.exconly()  # type: ignore[attr-defined]
            self._shown = error
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if cause := getattr(report, "unmeasured", None):
            self.in_the_suite = True
            self.first = self.first or cause
        elif report.failed and report.when != "call":
            cause = f": {report.exception_line}" if hasattr(report, "exception_line") else ""
            what = "a fixture of" if report.when in ("setup", "teardown") else "the worker that ran"
            self.first = self.first or f"{what} {report.nodeid.rpartition('::')[2]} broke down{cause}"

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, Any] | None:
        """Keep the cause out of pytest's list of errors, which would repeat it for every gate."""
        return ("unmeasured", "E", ("UNMEASURED", {"red": True})) if hasattr(report, "unmeasured") else None

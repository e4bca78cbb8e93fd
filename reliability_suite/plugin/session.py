"""The hooks of one pytest run, from reading the settings to the exit code."""

import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import filterfalse
from pathlib import Path
from typing import Any

import pytest

from reliability_suite.common import demo
from reliability_suite.common.signals import cause_of, interruptible, interruption, show_if_unexpected
from reliability_suite.config import Options, load_settings
from reliability_suite.errors import ReliabilityError, StorageError
from reliability_suite.models import Model
from reliability_suite.plugin import collection
from reliability_suite.plugin.capture import Terminal
from reliability_suite.plugin.controller import Controller
from reliability_suite.plugin.error_tracker import ErrorTracker
from reliability_suite.plugin.shared_state import KEY
from reliability_suite.plugin.worker import Worker
from reliability_suite.report import closing_lines, write_error, write_report
from reliability_suite.report.files import reserved
from reliability_suite.report.wording import printable
from reliability_suite.results import Results, check_spared
from reliability_suite.runs.evaluator import Evaluator
from reliability_suite.runs.run import Run
from reliability_suite.verdict import UNFINISHED

# With these, pytest runs no test, and there is no verdict to give.
_DRY_RUNS = ("--co", "--setup-plan", "--setup-only", "--fixtures", "--fixtures-per-test", "--cache-show")
_RAN_TO_ITS_END = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)


class GateSession:
    """Every process reads the settings. Whoever runs the tests measures, and the main process reports."""

    run: Run

    def __init__(self, config: pytest.Config, options: Options) -> None:
        self._config, self._options = config, options
        self._dry = any(config.getoption(name, False) for name in _DRY_RUNS)
        self._reports = not (self._dry or hasattr(config, "workerinput"))
        # A run that collects no gate and names no option is somebody's unit tests.
        self._gating = bool(options.given())
        self.errors, self.controller = ErrorTracker(), Controller(config)
        self.model_overrides = 0  # the `model` fixtures of the user's that have been set up
        self._out: Path | None = None
        self._worker: Worker | None = None
        self._terminal = Terminal(config)
        self._held = ExitStack()
        config.add_cleanup(self._held.close)
        self._hosts_error = sys.exception()  # pytest.main may be called from an `except` block
        self._gate_tests_failed = 0
        self._closing: tuple[Results, Path | None] | None = None

    def pytest_sessionstart(self) -> None:
        config, options = self._config, self._options
        if self._gating or (config.getoption("dist", "no") != "no" and self._reports):
            # xdist's controller collects nothing, and runs no test that could notice the handlers.
            self._held.enter_context(
                interruptible(lambda: self._gating or self.controller.workers_are_gating())
            )
        with self._usage_errors():
            self._claim_out_folder()
            settings, self._config_file = load_settings(options, [config.rootpath])
            evaluator = Evaluator(
                settings,
                gates=[],  # until the tests are collected
                limit=options.limit,
                require_complete=options.require_complete,
                baseline=options.path("baseline"),
                stop_early=config.getoption("maxfail") == 1,
            )
        self.run = Run(evaluator)
        if given := getattr(config, "workerinput", None):
            self._worker = Worker(self.run, given)

    def named_model(self) -> Model:
        with self._terminal.uncaptured():
            return (self._worker or self.run).named_model()

    def measure(self, model: Callable[[], Model]) -> None:
        with self._terminal.uncaptured():
            if self._worker:
                self._worker.measure(model)
            else:
                self.run.plan()
                self.run.measure(model())

    @contextmanager
    def _usage_errors(self) -> Iterator[None]:
        try:
            yield
        except ReliabilityError as error:
            self._record_error(str(error))
            self._reports = False
            raise pytest.UsageError(printable(str(error))) from None

    def _claim_out_folder(self) -> None:
        """Move an earlier run's results aside at once, so that a killed run cannot leave a pass behind."""
        if self._reports and (out := self._options.path("out")):
            if baseline := self._options.baseline:
                check_spared(Path(baseline).expanduser(), out)
            self._held.enter_context(reserved(out))
            self._out = write_error(UNFINISHED, out).parent

    def pytest_report_collectionfinish(self) -> list[str]:
        if not self._gating:
            return []
        sources = {"baseline": self._options.baseline, "settings": self._config_file}
        if not self.run.evidence.demo:
            sources = {"model": self.run.settings.model.path} | sources
        lines = [printable(f"{name}: {source}") for name, source in sources.items() if source]
        return [demo.NOTICE, *lines] if self.run.evidence.demo else lines

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if mark := metafunc.definition.get_closest_marker("gates"):
            self._gating = True
            collection.parametrize(metafunc, mark.args, self.run.settings, **mark.kwargs)

    @pytest.hookimpl(wrapper=True)
    def pytest_pycollect_makeitem(self) -> Generator[None, Any, Any]:
        made = yield
        return list(filterfalse(collection.has_nothing_to_check, made)) if isinstance(made, list) else made

    @pytest.hookimpl(tryfirst=True)  # before -k chooses
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items += list(collection.tests_for_unnamed_gates(items, self.run.settings.active_gates))

    @pytest.hookimpl(tryfirst=True)  # before xdist deals the tests
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        checklist = self.run.settings.checklist
        names = dict.fromkeys(map(collection.gate_name, session.items))
        self.run.select([name for name in names if name and checklist[name].limit])
        if self._gating:
            self._held.enter_context(interruptible())
        if self._gating and self._worker:
            self._worker.start_gating()
            # Measure before the tests are dealt, so that every worker helps and one that dies fails no test.
            for item in [] if self._dry or session.testsfailed else session.items:
                if collection.gate_name(item) in self.run.evidence.selected and not self._worker.finished:
                    collection.set_up_early(item)
        elif not self._worker and any(map(collection.needs_named_model, session.items)):
            with self._usage_errors():
                self.run.settings.model.source()

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, request: pytest.FixtureRequest) -> None:
        self.model_overrides += request.fixturename == "model"

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._gate_tests_failed += report.failed and dict(report.user_properties).get("status") == "fail"

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        self._gating |= self.errors.in_the_suite or self.controller.workers_are_gating()
        if self._gating and self._worker:
            self._config.workeroutput[KEY] = self._worker.output()  # type: ignore[attr-defined]
        if not (self._gating and self._reports):
            return
        evidence = self.run.evidence = self.controller.evidence(self.run.evidence) or self.run.evidence
        evidence.error = interruption() or self.errors.first or evidence.error
        # With -x, xdist ends a run as if it were interrupted.
        by_a_failure = exitstatus == pytest.ExitCode.INTERRUPTED and evidence.metrics and session.testsfailed
        if not (evidence.error or exitstatus in _RAN_TO_ITS_END or by_a_failure):
            evidence.error = "pytest stopped before the run finished; finished traces are stored"
        if not evidence.error:
            evidence.other_failures = session.testsfailed - self._gate_tests_failed
        self._closing = self._report()
        if exitstatus not in (pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR):
            session.exitstatus = self._closing[0].exit_code

    def _report(self) -> tuple[Results, Path | None]:
        try:
            results = self.run.results()
            return results, write_report(results, self._out)
        except (StorageError, KeyboardInterrupt) as error:
            cause = self.run.evidence.error = cause_of(error)
            return self.run.results(), self._record_error(cause)

    def _record_error(self, cause: str) -> Path | None:
        with suppress(StorageError):
            return self._out and write_error(cause, self._out)
        return None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> Generator[None]:
        yield  # the verdict comes last, after pytest's own summaries
        if self._closing:
            terminalreporter.write_sep("=", "reliability-suite")
            for line, colour in closing_lines(*self._closing):
                terminalreporter.write_line(line, **({colour: True} if colour else {}))

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        """Exit with 2, not 1, for an exception that escapes pytest, as when its log is on a full disk."""
        error = sys.exception()
        if error is None or error is self._hosts_error or isinstance(error, pytest.UsageError):
            return
        if self._gating and self._reports:
            if not self._closing:
                self._record_error(cause_of(error))
                with suppress(OSError):
                    show_if_unexpected(error)
                    print(f"ERROR: {printable(cause_of(error))}", file=sys.stderr)
            raise SystemExit(self._closing[0].exit_code if self._closing else 2)

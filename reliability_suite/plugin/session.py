"""The hooks of one pytest run, from reading the settings to the exit code."""

import sys
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from itertools import filterfalse
from pathlib import Path
from typing import Any

import pytest

from reliability_suite.common import demo
from reliability_suite.common.signals import cause_of, interruptible, interruption, show_if_unexpected
from reliability_suite.config import load_settings
from reliability_suite.errors import ReliabilityError, SettingsError, StorageError
from reliability_suite.models import Model, open_model
from reliability_suite.plugin import collection, options
from reliability_suite.plugin.controller import Controller
from reliability_suite.plugin.mishaps import Mishaps
from reliability_suite.plugin.new_gates import tests_for_unnamed_gates
from reliability_suite.plugin.worker import KEY, Worker
from reliability_suite.report import closing_lines, write_error, write_report
from reliability_suite.report.files import reserved
from reliability_suite.report.wording import printable
from reliability_suite.results import Evidence, Results, check_spared
from reliability_suite.runs.run import Run
from reliability_suite.verdict import UNFINISHED, conclude

# With these, pytest runs no test, and there is no verdict to give.
_DRY_RUNS = ("collectonly", "setupplan", "setuponly", "showfixtures", "show_fixtures_per_test", "cacheshow")
_RAN_TO_ITS_END = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)


class GateSession:
    run: Run

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._worker_output: dict[str, Any] | None = getattr(config, "workeroutput", None)
        self._dry = any(config.getoption(name, False) for name in _DRY_RUNS)
        self._reports = self._worker_output is None and not self._dry
        # A run that collects no gate and names no option is somebody's unit tests.
        self._gating = options.any_given(config)
        self.model_overridden = False
        self._out: Path | None = None
        self._config_file: Path | None = None
        self.controller = Controller(config)
        self._worker: Worker | None = None
        self._mishaps = Mishaps()
        config.pluginmanager.register(self._mishaps)
        self._held = ExitStack()
        config.add_cleanup(self._held.close)
        self._hosts_error = sys.exception()  # pytest.main may be called from an `except` block
        self._gate_tests_failed = 0
        self._closing: tuple[Results, Path | None] | None = None

    def pytest_sessionstart(self) -> None:
        config = self._config
        if self._gating or (config.getoption("dist", "no") != "no" and self._reports):
            # xdist's controller collects nothing, and runs no test that could notice the handlers.
            self._held.enter_context(
                interruptible(lambda: self._gating or self.controller.workers_are_gating())
            )
        try:
            self._claim_out_folder()
            settings, self._config_file = load_settings(options.overrides(config), [config.rootpath])
            self.run = Run(
                settings,
                limit=config.getoption("--limit"),
                require_complete=config.getoption("--require-complete"),
                baseline=options.path(config, "--baseline"),
                stop_early=config.getoption("maxfail") == 1,
            )
        except ReliabilityError as error:
            raise self._usage_error(error) from None
        if given := getattr(config, "workerinput", None):
            self._worker = Worker(self.run, given)

    def named_model(self) -> Model:
        settings = self.run.settings.model
        with self._showing_progress():
            return (
                self._worker.named_model() if self._worker else open_model(settings.source, settings.options)
            )

    def measure(self, model: Callable[[], Model]) -> None:
        with self._showing_progress():
            if self._worker:
                self._worker.measure(model)
            else:
                self.run.measure(self.run.plan(), model())

    def _showing_progress(self) -> AbstractContextManager[object]:
        capture = self._config.pluginmanager.getplugin("capturemanager")
        return capture.global_and_fixture_disabled() if capture else nullcontext()

    def _usage_error(self, error: ReliabilityError) -> pytest.UsageError:
        self._record_error(str(error))
        self._reports = False
        return pytest.UsageError(printable(str(error)))

    def _claim_out_folder(self) -> None:
        """Move an earlier run's results aside at once, so that a killed run cannot leave a pass behind."""
        if self._reports and (out := options.path(self._config, "--out")):
            if baseline := self._config.getoption("--baseline"):
                check_spared(Path(baseline).expanduser(), out)
            self._held.enter_context(reserved(out))
            self._out = write_error(UNFINISHED, out).parent

    def pytest_report_collectionfinish(self) -> list[str]:
        if not self._gating:
            return []
        evidence = self.run.evidence
        named = [f"model: {evidence.subject}"] if self.run.settings.model.path else []
        lines = [
            *([demo.NOTICE] if evidence.demo else named),
            *([f"baseline: {baseline}"] if (baseline := self._config.getoption("--baseline")) else []),
            *([f"settings: {self._config_file}"] if self._config_file else []),
        ]
        return list(map(printable, lines))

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
        items += list(tests_for_unnamed_gates(items, self.run.settings.active_gates))

    @pytest.hookimpl(tryfirst=True)  # before xdist deals the tests
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        checklist = self.run.settings.checklist
        names = dict.fromkeys(map(collection.gate_name, session.items))
        self.run.evidence.selected = [name for name in names if name and checklist[name].limit]
        if self._gating:
            self._held.enter_context(interruptible())
            if self._worker:
                self._worker.start_gating()
        # Only now is it known whether a fixture of the user's supplies the model instead.
        if self._worker:
            self._help_at_once(session)
        elif any(map(collection.needs_named_model, session.items)):
            try:
                self.run.settings.model.source  # noqa: B018
            except SettingsError as error:
                raise self._usage_error(error) from None

    def _help_at_once(self, session: pytest.Session) -> None:
        """So that a worker helps even if it is dealt no gate, and its death fails no test."""
        gates = [item for item in session.items if collection.gate_name(item) in self.run.evidence.selected]
        gates = list(filterfalse(collection.may_be_skipped, gates))
        if gates and not (self._dry or session.testsfailed or any(map(collection.model_overrides, gates))):
            with suppress(Exception):  # the worker raises it again, in each gate's test
                self.measure(self.named_model)

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        if fixturedef.argname == "model" and collection.is_users_own(fixturedef):
            self.model_overridden = True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._gate_tests_failed += report.failed and dict(report.user_properties).get("status") == "fail"

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        self._gating |= self._mishaps.in_the_suite or self.controller.workers_are_gating()
        if self._gating and self._worker_output is not None:
            self._hand_in(self._worker_output)
        if not (self._gating and self._reports):
            return
        evidence = self.controller.evidence(self.run.evidence) or self.run.evidence
        evidence.error = interruption() or self._mishaps.first or evidence.error
        # With -x, xdist ends a run as if it were interrupted.
        by_a_failure = exitstatus == pytest.ExitCode.INTERRUPTED and evidence.metrics and session.testsfailed
        if not (evidence.error or exitstatus in _RAN_TO_ITS_END or by_a_failure):
            evidence.error = "pytest stopped before the run finished; finished traces are stored"
        if not evidence.error:
            evidence.other_failures = session.testsfailed - self._gate_tests_failed
        self._closing = self._report(evidence)
        if exitstatus not in (pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR):
            session.exitstatus = self._closing[0].exit_code

    def _hand_in(self, output: dict[str, Any]) -> None:
        if self._worker and (cause := interruption()):
            self._worker.stop_the_others(cause)
        # The measurements themselves are on the workers' board.
        measured = {"sections", "metrics", "baseline", "stopped", "at_chance"}
        output[KEY] = self.run.evidence.model_dump_json(exclude=measured)

    def _report(self, evidence: Evidence) -> tuple[Results, Path | None]:
        try:
            results = self._conclude(evidence)
            return results, write_report(results, self._out)
        except (StorageError, KeyboardInterrupt) as error:
            evidence.error = cause_of(error)
            return self._conclude(evidence), self._record_error(evidence.error)

    def _record_error(self, cause: str) -> Path | None:
        with suppress(StorageError):
            return self._out and write_error(cause, self._out)
        return None

    def _conclude(self, evidence: Evidence) -> Results:
        return conclude(
            evidence,
            self.run.settings.checklist,
            require_complete=self.run.require_complete,
        )

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> Generator[None]:
        yield  # the verdict comes last, after pytest's own summaries
        if self._closing:
            terminalreporter.write_sep("=", "reliability-suite")
            for line, colour in closing_lines(*self._closing):
                terminalreporter.write_line(line, **({colour: True} if colour else {}))

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        """An exception that escapes pytest, as when its log is on a full disk, would exit with 1."""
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

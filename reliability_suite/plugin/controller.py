"""The hooks of the process that starts pytest-xdist's workers, and writes the report."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pytest
from filelock import BaseFileLock

from reliability_suite.common.signals import interruption
from reliability_suite.plugin.shared_state import GATING, KEY, LIVENESS, SharedState
from reliability_suite.results import Evidence


class Controller:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._outputs: list[Evidence] = []
        self._liveness: BaseFileLock | None = None  # None if there are no workers
        self._tests_ran = False

    @cached_property
    def _state(self) -> SharedState:
        folder = TemporaryDirectory(prefix="reliability-suite-", ignore_cleanup_errors=True)
        self._config.add_cleanup(folder.cleanup)
        return SharedState(Path(folder.name))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if not self._liveness:
            self._liveness = self._state.lock(LIVENESS)
            self._liveness.acquire()
            self._config.add_cleanup(self._liveness.release)
        node.workerinput[KEY] = str(self._state.folder)

    def workers_are_gating(self) -> bool:
        return bool(self._liveness) and (bool(self._outputs) or self._state.has(GATING))

    def pytest_keyboard_interrupt(self) -> None:
        if self._liveness and interruption():
            self._liveness.release()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if output := getattr(node, "workeroutput", {}).get(KEY):
            self._outputs.append(Evidence.model_validate_json(output))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._tests_ran |= report.when == "teardown"

    def evidence(self, own: Evidence) -> Evidence | None:
        """Gather what the workers found. None if there were none, or they had no gate to measure."""
        if not self.workers_are_gating():
            return None
        evidence = self._state.evidence() or max(
            self._outputs, key=lambda output: output.counts.generated, default=own
        )
        self._state.add_up(evidence.counts)
        evidence.error = next(filter(None, self._errors(evidence)), None)
        return evidence

    def _errors(self, evidence: Evidence) -> Iterator[str | None]:
        yield self._state.error()
        yield from (output.error for output in self._outputs)
        if not self._tests_ran and (evidence.selected or not self._outputs):
            yield "the workers stopped before any test ran; finished traces are stored"

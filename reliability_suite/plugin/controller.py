"""The hooks of the process that starts pytest-xdist's workers, and writes the report."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pytest
from filelock import BaseFileLock

from reliability_suite.common.signals import interruption
from reliability_suite.plugin.team import GATING, LEASH, Board
from reliability_suite.plugin.worker import KEY
from reliability_suite.results import Evidence


class Controller:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._shares: list[Evidence] = []
        self._leash: BaseFileLock | None = None  # None if there are no workers
        self._tests_ran = False

    @cached_property
    def _board(self) -> Board:
        folder = TemporaryDirectory(prefix="reliability-suite-", ignore_cleanup_errors=True)
        self._config.add_cleanup(folder.cleanup)
        return Board(Path(folder.name))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if not self._leash:
            self._leash = self._board.lock(LEASH)
            self._leash.acquire()
            self._config.add_cleanup(self._leash.release)
        node.workerinput[KEY] = str(self._board.folder)

    def workers_are_gating(self) -> bool:
        return bool(self._leash) and (bool(self._shares) or self._board.has(GATING))

    def pytest_keyboard_interrupt(self) -> None:
        if self._leash and interruption():
            self._leash.release()

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if share := getattr(node, "workeroutput", {}).get(KEY):
            self._shares.append(Evidence.model_validate_json(share))

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: Any, sched: Any) -> None:
        """A test is not to blame if its worker died while measuring, so it is dealt again."""
        if self._board.has(f"{report.node.gateway.id}.measuring"):
            with suppress(NotImplementedError):  # of some --dist modes
                sched.mark_test_pending(crashitem)
                report.outcome = "rerun"

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: Any) -> tuple[str, str, str] | None:
        return ("rerun", "R", "RERUN") if (report.outcome, report.when) == ("rerun", "???") else None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._tests_ran |= report.when == "teardown"

    def evidence(self, own: Evidence) -> Evidence | None:
        """What the workers found. None if there were none, or they had no gate to measure."""
        if not self.workers_are_gating():
            return None
        evidence = self._board.evidence() or max(
            self._shares, key=lambda share: share.counts.generated, default=own
        )
        self._board.add_up(evidence.counts)
        evidence.error = next(filter(None, self._errors(evidence)), None)
        return evidence

    def _errors(self, evidence: Evidence) -> Iterator[str | None]:
        yield self._board.error()
        yield from (share.error for share in self._shares)
        if not self._tests_ran and (evidence.selected or not self._shares):
            yield "the workers stopped before any test ran; finished traces are stored"

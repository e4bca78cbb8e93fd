"""One pytest-xdist worker's part in measuring."""

import os
import signal
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import BaseFileLock

from reliability_suite.common.signals import cause_of
from reliability_suite.errors import ModelError, SettingsError, StorageError
from reliability_suite.models import Model
from reliability_suite.plugin.team import GATING, LEASH, Board, Workers
from reliability_suite.probes.base import Plan
from reliability_suite.runs.placement import Placement
from reliability_suite.runs.progress import say
from reliability_suite.runs.run import Run
from reliability_suite.storage.log import try_lock

KEY = "reliability_suite"  # in xdist's `workerinput` and `workeroutput`

_SECONDS_BETWEEN_TRIES = 0.2


class Worker:
    def __init__(self, run: Run, given: Mapping[str, Any]) -> None:
        self._run, self._name, self._count = run, given["workerid"], given["workercount"]
        self._board = Board(Path(given[KEY]))
        self._team = Workers(self._board, self._name, self._count, given["testrunuid"])
        self._placement = Placement(run.settings.model, self._count)
        self._gpu_lock: BaseFileLock | None = None
        self._has_device = False
        self._model: Model | None = None
        self._published = False
        self._outcome: Exception | bool = False

    def start_gating(self) -> None:
        """From now on it ends with the controller, even a killed one, and so frees its GPU."""

        def follow() -> None:
            with self._board.lock(LEASH).acquire(poll_interval=_SECONDS_BETWEEN_TRIES):
                pass
            os.kill(os.getpid(), signal.SIGTERM)

        if self._board.folder.is_dir():
            with suppress(StorageError):  # measuring meets it again
                self._board.post(GATING, "", self._name)
            threading.Thread(target=follow, daemon=True).start()

    def stop_the_others(self, cause: str) -> None:
        with suppress(StorageError):  # the controller hears of it anyway
            if not self._board.has("error"):
                self._board.post("error", cause, self._name)

    def named_model(self) -> Model:
        if not self._seated():
            raise SettingsError(
                f"a test needs the model on a worker that has no GPU; use -n {len(self._placement.gpus)}"
            )
        self._model = self._model or self._placement.open()
        return self._model

    def measure(self, model: Callable[[], Model]) -> None:
        """Help until some worker has the evidence, and make it this run's. Later calls end as the first."""
        if not self._outcome:
            try:
                self._measure(model)
            except Exception as error:
                self._outcome = error
                self.stop_the_others(cause_of(error))
            else:
                self._outcome = True
        if isinstance(self._outcome, Exception):
            raise self._outcome

    def _measure(self, model: Callable[[], Model]) -> None:
        board = self._board
        if not board.folder.is_dir():
            raise SettingsError("xdist's workers must be on this machine; see `reliability-suite generate`")
        board.post(f"{self._name}.measuring", "", self._name)
        while not board.has("evidence"):
            self._team.check()
            if self._seated():
                self._help(self._run.plan(), model())
            else:
                time.sleep(_SECONDS_BETWEEN_TRIES)
        if not self._published:
            self._run.evidence = board.evidence() or self._run.evidence
        (board.folder / f"{self._name}.measuring").unlink()

    def _seated(self) -> bool:
        self._has_device = self._has_device or self._take_device()
        return self._has_device

    def _take_device(self) -> bool:
        """Lock a GPU until this process ends. Ids will not do, as a replaced worker gets a new one."""
        if not self._placement.gpus:
            self._placement.share_cores()
            return True
        for gpu in self._placement.gpus:
            if try_lock(lock := self._board.lock(f"gpu-{gpu}")):
                self._gpu_lock = lock
                self._placement.move_to(gpu)
                return True
        return False

    def _help(self, plans: Mapping[str, Plan], model: Model) -> None:
        self._team.size = min(self._count, len(self._placement.gpus) or self._count)
        if not self._board.agree("fingerprint", model.fingerprint or "", self._name):
            raise ModelError(f"{model.name} changed during the run: two workers found different models there")
        if model.fingerprint:
            with self._run.decoded(plans, model, self._team) as score, self._board.lock("scoring"):
                self._team.check()
                if not self._board.has("evidence"):
                    score()
                    self._publish()
            return
        # Each worker built its own, and nothing shows that they are the same model.
        with self._board.lock("scoring"):
            self._team.check()
            if not self._board.has("evidence"):
                if self._team.size > 1:
                    say(f"\n{model.name} has no fingerprint, so one worker decodes it while the others wait")
                self._team.size = 1
                with self._run.decoded(plans, model, self._team) as score:
                    score()
                self._publish()

    def _publish(self) -> None:
        self._published = True
        self._board.add_up(self._run.evidence.counts)
        self._board.post("evidence", self._run.evidence.model_dump_json(), self._name)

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

from reliability_suite.common.signals import cause_of, interruption
from reliability_suite.errors import ModelError, SettingsError, StorageError
from reliability_suite.models import Model
from reliability_suite.plugin.shared_state import GATING, KEY, LIVENESS, SharedState, XdistGroup
from reliability_suite.runs.placement import Placement
from reliability_suite.runs.progress import say
from reliability_suite.runs.run import Run
from reliability_suite.storage.log import try_lock

_POLL_SECONDS = 0.2


class Worker:
    def __init__(self, run: Run, given: Mapping[str, Any]) -> None:
        self._run, self._count = run, given["workercount"]
        self._state = SharedState(Path(given[KEY]))
        self._group = XdistGroup(self._state, given["workerid"], self._count, given["testrunuid"])
        self._placement = Placement(run.settings.model, self._count)
        self._gpu_lock: BaseFileLock | None = None
        self._has_device = False
        self._model: Model | None = None
        self._published = False
        self._error: Exception | None = None
        self.finished = False

    def start_gating(self) -> None:
        """Tell the controller, and from now on end with it, even if it is killed, to free the GPU."""

        def watch_controller() -> None:
            with self._state.lock(LIVENESS).acquire(poll_interval=_POLL_SECONDS):
                pass
            os.kill(os.getpid(), signal.SIGTERM)

        if self._state.folder.is_dir():
            with suppress(StorageError):  # measuring meets it again
                self._state.write(GATING)
            threading.Thread(target=watch_controller, daemon=True).start()

    def _stop_the_others(self, cause: str) -> None:
        with suppress(StorageError):  # the controller hears of it anyway
            if not self._state.has("error"):
                self._state.write("error", cause)

    def named_model(self) -> Model:
        if not self._take_device():
            raise SettingsError(
                f"a test needs the model on a worker that has no GPU; use -n {len(self._placement.gpus)}"
            )
        self._model = self._model or self._placement.open()
        return self._model

    def measure(self, model: Callable[[], Model]) -> None:
        """Help until some worker has the evidence, and make it this run's. Later calls end as the first."""
        if not self.finished:
            try:
                self._measure(model)
            except Exception as error:
                self._error = error
                self._stop_the_others(cause_of(error))
            self.finished = True
        if self._error:
            raise self._error

    def _measure(self, model: Callable[[], Model]) -> None:
        if not self._state.folder.is_dir():
            raise SettingsError("xdist's workers must be on this machine; see `reliability-suite generate`")
        while not self._state.has("evidence"):
            self._group.check()
            if self._take_device():
                self._run.plan()
                self._decode(model())
            else:
                time.sleep(_POLL_SECONDS)
        if not self._published:
            self._run.evidence = self._state.evidence() or self._run.evidence

    def _take_device(self) -> bool:
        """Lock a GPU until this process ends. Ids will not do, as a replaced worker gets a new one."""
        if not (self._has_device or self._placement.gpus):
            self._placement.share_cores()
            self._has_device = True
        for gpu in self._placement.gpus:
            if not self._has_device and try_lock(lock := self._state.lock(f"gpu-{gpu}")):
                self._placement.move_to(gpu)
                self._gpu_lock, self._has_device = lock, True
        return self._has_device

    def _decode(self, model: Model) -> None:
        self._group.size = min(self._count, len(self._placement.gpus) or self._count)
        if not self._state.agree("fingerprint", model.fingerprint or ""):
            raise ModelError(f"{model.name} changed during the run: two workers found different models there")
        if model.fingerprint:
            with self._run.generated(model, self._group) as work, self._state.lock("scoring"):
                self._group.check()
                if not self._state.has("evidence"):
                    self._run.score(work.traces(), model)
                    self._publish()
            return
        # Each worker built its own, and nothing shows that they are the same model.
        with self._state.lock("scoring"):
            self._group.check()
            if not self._state.has("evidence"):
                if self._group.size > 1:
                    say(f"\n{model.name} has no fingerprint, so one worker decodes it while the others wait")
                self._group.size = 1
                with self._run.generated(model, self._group) as work:
                    self._run.score(work.traces(), model)
                self._publish()

    def output(self) -> str:
        """What the controller gets as this worker ends. The measurements are in the shared state."""
        if cause := interruption():
            self._stop_the_others(cause)
        return self._run.evidence.model_dump_json(
            exclude={"sections", "metrics", "baseline", "stopped", "at_chance"}
        )

    def _publish(self) -> None:
        self._published = True
        self._state.add_up(self._run.evidence.counts)
        self._state.write("evidence", self._run.evidence.model_dump_json())

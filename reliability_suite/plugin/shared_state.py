"""The state that the processes of one pytest-xdist run share, in a temporary folder."""

import os
from pathlib import Path

from filelock import BaseFileLock, FileLock

from reliability_suite.common.gc_control import gc_disabled
from reliability_suite.errors import ReliabilityError, StorageError
from reliability_suite.results import Counts, Evidence
from reliability_suite.runs.process_group import ProcessGroup
from reliability_suite.storage.log import try_lock

KEY = "reliability_suite"  # in xdist's `workerinput` and `workeroutput`
LIVENESS = "liveness"  # a lock that the controller holds for as long as it wants its workers
GATING = "gating"  # an empty entry, since only workers collect the tests


class SharedState:
    """Named entries, each a file that is written atomically, and locks."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def write(self, name: str, text: str = "") -> None:
        draft = self.folder / f"{os.getpid()}.draft"
        try:
            draft.write_text(text, encoding="utf-8", errors="backslashreplace")
            draft.replace(self.folder / name)
        except OSError as error:
            raise StorageError(
                f"the temporary folder {self.folder.parent} cannot be used: {error.strerror}; set TMPDIR"
            ) from None

    def agree(self, name: str, text: str) -> bool:
        """Write an entry unless it exists, and say whether it holds this text."""
        with self.lock(name):
            if not self.has(name):
                self.write(name, text)
            return (self.folder / name).read_text(encoding="utf-8") == text

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def lock(self, name: str) -> BaseFileLock:
        return FileLock(self.folder / f"{name}.lock")

    def error(self) -> str | None:
        return (self.folder / "error").read_text(encoding="utf-8") if self.has("error") else None

    @gc_disabled()
    def evidence(self) -> Evidence | None:
        path = self.folder / "evidence"
        return Evidence.model_validate_json(path.read_bytes()) if path.exists() else None

    def add_up(self, counts: Counts) -> None:
        """Total the workers' time and image encodings, a killed worker's too."""
        shares = [Counts.model_validate_json(path.read_bytes()) for path in self.folder.glob("*.counts")]
        counts.image_encodings = sum(share.image_encodings for share in shares)
        counts.seconds = sum(share.seconds for share in shares)


class XdistGroup(ProcessGroup):
    """The workers, as the processes that decode one run."""

    def __init__(self, state: SharedState, worker: str, size: int, name: str) -> None:
        super().__init__(size, name)
        self._state, self._worker = state, worker
        self._display = state.lock("display")

    def prints_preflight(self) -> bool:
        if not self.shows_progress() or self._state.has("preflight"):
            return False
        self._state.write("preflight")
        return True

    def shows_progress(self) -> bool:
        """Whether this worker holds the display. Another takes it over if this one dies."""
        return self._display.is_locked or try_lock(self._display)

    def note(self, counts: Counts) -> None:
        self._state.write(f"{self._worker}.counts", counts.model_dump_json())

    def check(self) -> None:
        if error := self._state.error():
            raise ReliabilityError(error)

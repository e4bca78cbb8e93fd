"""What the workers of one pytest-xdist run tell each other, through a folder that lasts as long as it."""

from pathlib import Path

from filelock import BaseFileLock, FileLock

from reliability_suite.common.gc_control import gc_disabled
from reliability_suite.errors import ReliabilityError, StorageError
from reliability_suite.results import Counts, Evidence
from reliability_suite.runs.process_group import ProcessGroup
from reliability_suite.storage.log import try_lock

LEASH = "leash"  # a lock that the controller holds for as long as it wants its workers
GATING = "gating"  # an empty note, since only workers collect the tests


class Board:
    """Notes are written whole or not at all."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def post(self, name: str, text: str, author: str) -> None:
        draft = self.folder / f"{author}.draft"
        try:
            draft.write_text(text, encoding="utf-8", errors="backslashreplace")
            draft.replace(self.folder / name)
        except OSError as error:
            raise StorageError(
                f"the temporary folder {self.folder.parent} cannot be used: {error.strerror}; set TMPDIR"
            ) from None

    def agree(self, name: str, text: str, author: str) -> bool:
        """Whether the first to post this note posted the same."""
        with self.lock(name):
            if not self.has(name):
                self.post(name, text, author)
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
        """A killed worker's time and image encodings count too."""
        shares = [Counts.model_validate_json(path.read_bytes()) for path in self.folder.glob("*.counts")]
        counts.image_encodings = sum(share.image_encodings for share in shares)
        counts.seconds = sum(share.seconds for share in shares)


class Workers(ProcessGroup):
    def __init__(self, board: Board, worker: str, size: int, name: str) -> None:
        super().__init__(size, name)
        self._board, self._worker = board, worker
        self._display = board.lock("display")

    def prints_preflight(self) -> bool:
        if not self.shows_progress() or self._board.has("greeted"):
            return False
        self._board.post("greeted", "", self._worker)
        return True

    def shows_progress(self) -> bool:
        """Another worker takes the display over if this one dies."""
        return self._display.is_locked or try_lock(self._display)

    def note(self, counts: Counts) -> None:
        self._board.post(f"{self._worker}.counts", counts.model_dump_json(), self._worker)

    def check(self) -> None:
        if error := self._board.error():
            raise ReliabilityError(error)

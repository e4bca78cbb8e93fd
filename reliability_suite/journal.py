"""Records that outlast a kill: a folder in which each process appends to a log of its own."""

import os
import re
import uuid
from collections.abc import Collection, Container, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, TypeVar

from filelock import BaseFileLock, FileLock, Timeout
from pydantic import BaseModel, ValidationError

from reliability_suite.errors import StorageError
from reliability_suite.hashing import hash_values

FORMAT = 1

_KEY = re.compile(rb'\{"key":"(\w+)"')
_CLAIM_DIGITS = 3  # subjects share 4,096 lock files, so that a store does not fill up with them

Value = TypeVar("Value", bound=BaseModel)
Bookmarks = dict[Path, int]  # how far each log has been read


class _Record(BaseModel, Generic[Value]):
    key: str
    value: Value


def try_lock(lock: BaseFileLock) -> bool:
    """The system frees a lock when its holder dies."""
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return False
    return True


class Journal(Generic[Value]):
    def __init__(self, store: Path, name: str, shape: type[Value], author: str | None = None) -> None:
        """Processes that name the same `author` count each other's records as their own."""
        self._store = store
        self._folder = store / f"v{FORMAT}" / name
        self._author = author or uuid.uuid4().hex
        self._log = self._folder / f"{self._author}-{uuid.uuid4().hex[:12]}.jsonl"
        self._record = _Record[shape]  # type: ignore[valid-type]

    def find(self, keys: Collection[str]) -> dict[str, Value]:
        found: dict[str, Value] = {}
        for key, value, _ in self.read(keys, {}):
            found.setdefault(key, value)
        return found

    def read(self, keys: Container[str], bookmarks: Bookmarks) -> Iterator[tuple[str, Value, bool]]:
        """The records past the bookmarks, which move on. Each comes with whether it is this author's."""
        with self._explaining():
            for log in sorted(self._folder.glob("*.jsonl")):
                own = log.name.startswith(self._author)
                for line in _new_lines(log, bookmarks):
                    if (start := _KEY.match(line)) and start[1].decode() not in keys:
                        continue
                    try:
                        record = self._record.model_validate_json(line)
                    except ValidationError:
                        continue  # damaged; it is made again
                    if record.key in keys:
                        yield record.key, record.value, own

    def create(self) -> None:
        with self._explaining():
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder.parent / ".gitignore").write_text("*\n")

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Be the only writer, so that runs side by side do nothing twice."""
        self.create()
        lock = FileLock(self._folder / "lock")
        with self._explaining():
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def claim(self, subject: str, held: dict[str, BaseFileLock]) -> bool:
        """Try to become the only writer about one subject. The caller releases the locks in `held`."""
        name = hash_values(self._folder.name, subject)[:_CLAIM_DIGITS]
        if name not in held:
            lock = FileLock(self._folder.parent / "claims" / name)
            with self._explaining():
                if try_lock(lock):
                    held[name] = lock
        return name in held

    def add(self, values: Mapping[str, Value]) -> None:
        lines = [self._record(key=key, value=value).model_dump_json() + "\n" for key, value in values.items()]
        with self._explaining(), self._log.open("a", encoding="utf-8") as log:
            log.writelines(lines)
            log.flush()
            os.fsync(log.fileno())

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(f"the trace store {self._store} cannot be used: {error.strerror}") from None


def _new_lines(log: Path, bookmarks: Bookmarks) -> Iterator[bytes]:
    # Opened even if its size seems the same: only that makes a network filesystem look again.
    with log.open("rb") as lines:
        lines.seek(bookmarks.setdefault(log, 0))
        for line in lines:
            if not line.endswith(b"\n"):
                return  # still being written, or torn by a kill
            bookmarks[log] += len(line)
            yield line

"""An append-only record log that survives a kill: a folder in which each process has a file of its own."""

import os
import re
import uuid
from collections.abc import Collection, Container, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Generic, TypeVar

from filelock import BaseFileLock, FileLock, Timeout
from pydantic import BaseModel, ValidationError

from reliability_suite.common.hashing import hash_bytes, hash_values
from reliability_suite.errors import StorageError

ROOT = "records-v1"  # within the store, which may be a folder that holds other things
LABEL = "label.json"
WRITERS_LOCK = "lock"
LOGS = f"*-{'[0-9a-f]' * 12}.jsonl"

_START = b'{"key":"'
_KEY = re.compile(re.escape(_START) + rb'(\w+)"')
_CLAIM_DIGITS = 3  # subjects share 4,096 lock files, so that a store does not fill up with them

Value = TypeVar("Value", bound=BaseModel)
Bookmarks = dict[Path, int]  # how far each log has been read


class Label(BaseModel):
    """Whose records a log holds, for people. Nothing is reused by it."""

    name: str = ""
    family: str = ""
    dtype: str = ""


class _Record(BaseModel, Generic[Value]):
    key: str
    value: Value


def try_lock(lock: BaseFileLock) -> bool:
    """Take a lock unless it is held. The system frees a lock when its holder dies."""
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return False
    return True


@contextmanager
def wrap_store_errors(store: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"the trace store {store} cannot be used: {error.strerror}") from None


class ReaderLocks:
    """Tracks the processes that use a log. Each holds a lock of its own, so that pruning skips the log."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._name = folder.parent / "users", folder.name
        self.guard = FileLock(self._folder / "door")  # held to take a lock, and to prune

    @contextmanager
    def holding(self) -> Iterator[None]:
        path = self._folder / f"{self._name}.{uuid.uuid4().hex}"
        lock = FileLock(path)
        with self.guard:
            lock.acquire()
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()
            lock.release()

    def any_held(self) -> bool:
        """Whether the log is in use; ask while holding `guard`. It removes the locks of killed processes."""
        for path in self._folder.glob(f"{self._name}.*"):
            if not try_lock(lock := FileLock(path)):
                return True
            path.unlink(missing_ok=True)
            lock.release()
        return False


class RecordLog(Generic[Value]):
    def __init__(
        self,
        store: Path,
        name: str,
        shape: type[Value],
        author: str | None = None,
        label: Label | None = None,
    ) -> None:
        """Processes that name the same `author` count each other's records as their own."""
        self._store = store
        self._folder = store / ROOT / name
        self._label = (label or Label()).model_dump_json().encode()
        self._author = author or uuid.uuid4().hex
        self._log = self._folder / f"{self._author}-{uuid.uuid4().hex[:12]}.jsonl"
        self._record = _Record[shape]  # type: ignore[valid-type]

    @contextmanager
    def using(self) -> Iterator[None]:
        """Keep it from being pruned, and note the use. A read-only store is read without either."""
        with ExitStack() as stack:
            with suppress(OSError):
                stack.enter_context(ReaderLocks(self._folder).holding())
                self._mark_used()
            yield

    def find(self, keys: Collection[str]) -> dict[str, Value]:
        found: dict[str, Value] = {}
        for key, value, _ in self.read(keys, {}):
            found.setdefault(key, value)
        return found

    def read(self, keys: Container[str], bookmarks: Bookmarks) -> Iterator[tuple[str, Value, bool]]:
        """The records past the bookmarks, which move on. Each comes with whether it is this author's."""
        with wrap_store_errors(self._store):
            for log in sorted(self._folder.glob(LOGS)):
                own = log.name.startswith(self._author)
                for key, line in intact_lines(log, bookmarks, keys):
                    try:
                        record = self._record.model_validate_json(line)
                    except ValidationError:
                        continue  # of another shape; it is made again
                    yield key, record.value, own

    def check_writable(self) -> None:
        with wrap_store_errors(self._store):
            self._folder.mkdir(parents=True, exist_ok=True)
            with TemporaryFile(dir=self._folder) as trial:
                trial.write(b"\n")

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Be the only writer, so that runs side by side do nothing twice."""
        with self.using(), ExitStack() as stack:
            with suppress(OSError):  # the store may have all that is needed; if not, `add` says so
                stack.enter_context(FileLock(self._folder / WRITERS_LOCK))
            yield

    def claim(self, subject: str, held: dict[str, BaseFileLock]) -> bool:
        """Try to become the only writer about one subject. The caller releases the locks in `held`."""
        name = hash_values(self._folder.name, subject)[:_CLAIM_DIGITS]
        if name not in held:
            lock = FileLock(self._folder.parent / "claims" / name)
            with wrap_store_errors(self._store):
                if try_lock(lock):
                    held[name] = lock
        return name in held

    def add(self, values: Mapping[str, Value]) -> None:
        records = (self._record(key=key, value=value).model_dump_json() for key, value in values.items())
        bodies = [record.encode().removesuffix(b"}") for record in records]
        with wrap_store_errors(self._store):
            self._folder.mkdir(parents=True, exist_ok=True)
            with self._log.open("ab") as log:
                log.writelines(body + _checksum(body) for body in bodies)
                log.flush()
                os.fsync(log.fileno())

    def _mark_used(self) -> None:
        self._folder.mkdir(exist_ok=True)
        files = {self._folder.parent / ".gitignore": b"*\n", self._folder / LABEL: self._label}
        for path, content in files.items():
            if not path.exists() or path.read_bytes() != content:
                path.write_bytes(content)
        (self._folder / LABEL).touch()


def _checksum(body: bytes) -> bytes:
    """The end of a record's line, with its hash. Damage that leaves valid JSON would otherwise go unseen."""
    return f',"hash":"{hash_bytes(body)}"}}\n'.encode()


_CHECKSUM_LENGTH = len(_checksum(b""))


def intact_lines(
    log: Path, bookmarks: Bookmarks, keys: Container[str] | None = None
) -> Iterator[tuple[str, bytes]]:
    """The undamaged records past the log's bookmark, each with its key."""
    # Opened even if its size seems the same: only that makes a network filesystem look again.
    with log.open("rb") as lines:
        lines.seek(bookmarks.setdefault(log, 0))
        for line in lines:
            if not line.endswith(b"\n"):
                return  # still being written, or torn by a kill
            bookmarks[log] += len(line)
            start = _KEY.match(line, line.rfind(_START))  # the record before may have lost its end
            if start and (keys is None or start[1].decode() in keys):
                record = line[start.start() :]
                if record.endswith(_checksum(record[:-_CHECKSUM_LENGTH])):
                    yield start[1].decode(), record

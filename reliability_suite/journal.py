"""Records that outlast a kill: a folder in which each run appends to a log of its own."""

import os
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from reliability_suite.errors import StorageError

FORMAT = 1

Value = TypeVar("Value", bound=BaseModel)


class _Record(BaseModel, Generic[Value]):
    key: str
    value: Value


class Journal(Generic[Value]):
    def __init__(self, store: Path, name: str, shape: type[Value]) -> None:
        self._store = store
        self._folder = store / f"v{FORMAT}" / name
        self._log = self._folder / f"{uuid.uuid4().hex}.jsonl"
        self._record = _Record[shape]  # type: ignore[valid-type]

    def find(self, keys: Collection[str]) -> dict[str, Value]:
        found: dict[str, Value] = {}
        with self._explaining():
            for log in sorted(self._folder.glob("*.jsonl")):
                with log.open("rb") as lines:
                    for line in lines:
                        try:
                            record = self._record.model_validate_json(line)
                        except ValidationError:
                            continue  # torn by a kill; it is made again
                        if record.key in keys:
                            found.setdefault(record.key, record.value)
        return found

    @contextmanager
    def writing(self, on_wait: Callable[[], object] = lambda: None) -> Iterator[None]:
        """Be the only writer, so that runs side by side do nothing twice."""
        lock = FileLock(self._folder / "lock")
        with self._explaining():
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder.parent / ".gitignore").write_text("*\n")
            try:
                lock.acquire(blocking=False)
            except Timeout:
                on_wait()
                lock.acquire()
        try:
            yield
        finally:
            lock.release()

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

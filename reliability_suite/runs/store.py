"""The trace store: a folder per model, in which each run appends to a log of its own."""

import os
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from reliability_suite.errors import StorageError
from reliability_suite.hashing import hash_values
from reliability_suite.models import Request
from reliability_suite.sampling import SAMPLER_VERSION, Trace

FORMAT = 1


class _Record(BaseModel):
    key: str
    trace: Trace


def trace_key(request: Request) -> str:
    """Together with the model's fingerprint, everything that could change a trace."""
    decoding = request.decoding.model_dump(exclude_defaults=True)
    return hash_values(SAMPLER_VERSION, request.image.digest, request.prompt, decoding, request.watch)


class TraceStore:
    def __init__(self, root: Path, fingerprint: str) -> None:
        self._root = root
        self._folder = root / f"v{FORMAT}" / fingerprint
        self._log = self._folder / f"{uuid.uuid4().hex}.jsonl"

    def find(self, keys: Collection[str]) -> dict[str, Trace]:
        found: dict[str, Trace] = {}
        with self._explaining():
            for log in sorted(self._folder.glob("*.jsonl")):
                with log.open("rb") as lines:
                    for line in lines:
                        try:
                            record = _Record.model_validate_json(line)
                        except ValidationError:
                            continue  # torn by a kill; it is decoded again
                        if record.key in keys:
                            found.setdefault(record.key, record.trace)
        return found

    @contextmanager
    def writing(self, on_wait: Callable[[], object]) -> Iterator[None]:
        """Be this model's only writer, so that runs side by side decode nothing twice."""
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

    def add(self, traces: Mapping[str, Trace]) -> None:
        lines = [_Record(key=key, trace=trace).model_dump_json() + "\n" for key, trace in traces.items()]
        with self._explaining(), self._log.open("a", encoding="utf-8") as log:
            log.writelines(lines)
            log.flush()
            os.fsync(log.fileno())

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(f"the trace store {self._root} cannot be used: {error.strerror}") from None

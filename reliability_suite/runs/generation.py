"""Getting a trace for every request: from the store where it has one, from the model otherwise."""

import time
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import BaseFileLock

from reliability_suite.common.signals import check_uninterrupted
from reliability_suite.errors import ModelError, StorageError
from reliability_suite.models import Model, Request
from reliability_suite.models.scheduler import WorkQueue
from reliability_suite.models.served import ServedModel
from reliability_suite.results import Counts
from reliability_suite.runs.preflight import Preflight
from reliability_suite.runs.process_group import ProcessGroup
from reliability_suite.runs.progress import Progress, say
from reliability_suite.runs.trace_store import TraceIndex, TraceStore
from reliability_suite.sampling import Trace

_SECONDS_BETWEEN_TRIES = 0.2
_SERVED_SHARDS = 8  # each image holds a lock file open, and a process may have only 1,024 files

# It sees the traces so far, and yields the requests to decode next. It may stop short of all.
Stages = Callable[[Mapping[Request, Trace]], Iterable[Sequence[Request]]]


def get_traces(
    model: Model, requests: Sequence[Request], store_folder: Path, counts: Counts
) -> dict[Request, Trace]:
    with generation(model, requests, store_folder, counts) as work:
        work.decode()
        return work.traces()


@contextmanager
def generation(
    model: Model,
    requests: Sequence[Request],
    store_folder: Path,
    counts: Counts,
    group: ProcessGroup | None = None,
) -> Iterator["Generation"]:
    """`counts` is kept up to date, so that it is right even if this is interrupted."""
    group = group or ProcessGroup()
    counts.items = len(requests)
    # Nothing can tell when a model without a fingerprint has changed, so its traces do not outlast the run.
    with nullcontext(store_folder) if model.fingerprint else TemporaryDirectory() as folder:
        store = TraceStore(Path(folder), model, group.name)
        with store.using():
            yield Generation(model, TraceIndex(store, requests, counts), counts, group)


class Generation:
    """One process's part. Any number may work on a store: an image is decoded by whoever holds its lock."""

    def __init__(self, model: Model, index: TraceIndex, counts: Counts, group: ProcessGroup) -> None:
        self._model, self._index, self._counts, self._group = model, index, counts, group
        self._progress: Progress | None = None

    def decode(self, preflight: Preflight | None = None, stages: Stages | None = None) -> None:
        """Returns once the store has all that is needed, whoever decoded it."""
        index, counts = self._index, self._counts
        index.refresh(keep=self._group.size == 1)  # of a group, one process at most will score them
        prints_preflight = self._group.prints_preflight()
        new = counts.requests - counts.reused
        if prints_preflight and (preflight or index.missing):
            say(f"\n{counts.requests} requests: {counts.reused} stored, {new} to decode")
        if index.missing:
            self._check_writable()
        if prints_preflight and preflight:
            preflight.introduce()
        # With all else that is asked about those images, so that each is still encoded once.
        images = {request.image for request in preflight.requests} if preflight else set()
        first = [request for request in index.missing if request.image in images]
        unfinished = bool(index.missing)
        if prints_preflight and preflight:
            self._complete(first, processes=1)
            preflight.review(index.find(preflight.requests))
        if unfinished:
            image_tokens = preflight.record.image_tokens if preflight else None
            self._progress = Progress(
                index.missing, new, image_tokens, self._group, sees_later_blocks=self._model.sees_later_blocks
            )
            with closing(self._progress):
                self._decode_rest(images, stages)
            self._progress = None
            self._complete(first, self._group.size)
        if preflight and not prints_preflight:
            preflight.review(index.find(preflight.requests), show=False)

    def traces(self) -> dict[Request, Trace]:
        return self._index.collect()

    def _check_writable(self) -> None:
        try:
            self._index.store.check_writable()
        except StorageError as error:
            lacking = f"{len(self._index.missing)} of the {self._counts.requests} traces"
            raise StorageError(f"{error}; it lacks {lacking}, so it must be writable") from None

    def _decode_rest(self, first: Container[object], stages: Stages | None) -> None:
        index, processes = self._index, self._group.size
        if stages is None:
            self._complete((request for request in index.missing if request.image not in first), processes)
            return
        for stage in stages(index.traces):
            self._complete(stage, processes)
            index.collect()

    def _complete(self, requests: Iterable[Request], processes: int) -> None:
        index = self._index
        queue = WorkQueue((request for request in requests if request in index.missing), processes)
        while queue:
            check_uninterrupted()
            self._group.check()
            if not self._claim_and_decode(queue) and queue:
                time.sleep(_SECONDS_BETWEEN_TRIES)

    def _claim_and_decode(self, queue: WorkQueue) -> bool:
        """False if other processes hold all that is left."""
        held: dict[str, BaseFileLock] = {}
        try:
            shard = self._claim(queue, held)
            self._catch_up(queue)  # only now is it certain that no other process adds to these images
            if shard := [request for request in shard if request in self._index.missing]:
                self._decode_shard(shard, queue)
            return bool(shard)
        except Exception:
            self._model.check_unchanged()  # if it changed, that is the cause
            raise
        finally:
            for lock in held.values():
                lock.release()

    def _claim(self, queue: WorkQueue, held: dict[str, BaseFileLock]) -> list[Request]:
        """A shard, or several as one for a server that would otherwise idle while each one ends."""
        alone_with_a_server = isinstance(self._model, ServedModel) and self._group.size == 1
        taken: list[Request] = []
        for _ in range(_SERVED_SHARDS if alone_with_a_server else 1):
            taken += queue.take(partial(self._claim_new, {request.image.digest for request in taken}, held))
        return taken

    def _claim_new(self, taken: Container[str], held: dict[str, BaseFileLock], image: str) -> bool:
        return image not in taken and self._index.store.claim(image, held)

    def _decode_shard(self, shard: Sequence[Request], queue: WorkQueue) -> None:
        model, counts = self._model.load(), self._counts
        encodings, clock = model.image_encodings, time.perf_counter()
        for batch in model.stream(shard):
            counts.seconds += time.perf_counter() - clock
            model.check_unchanged()
            counts.image_encodings += model.image_encodings - encodings
            encodings = model.image_encodings
            self._index.add(batch)
            self._group.note(counts)
            self._catch_up(queue)
            if any(request in self._index.missing for request in batch):
                raise StorageError(f"a trace of {model.name} was stored, but cannot be read back")
            check_uninterrupted()
            clock = time.perf_counter()
        if unanswered := sum(request in self._index.missing for request in shard):
            raise ModelError(f"{model.name} gave no trace for {unanswered} of {len(shard)} requests")

    def _catch_up(self, queue: WorkQueue) -> None:
        stored = self._index.refresh()
        queue.mark_done(stored)
        if self._progress:
            self._progress.advance(stored)

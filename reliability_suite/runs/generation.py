"""Getting a trace for every request: from the store where it has one, from the model otherwise."""

import time
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import BaseFileLock

from reliability_suite.common.signals import check_uninterrupted
from reliability_suite.errors import StorageError
from reliability_suite.models import Model, Request
from reliability_suite.results import Counts
from reliability_suite.runs.lots import Backlog
from reliability_suite.runs.preflight import Preflight
from reliability_suite.runs.process_group import ProcessGroup
from reliability_suite.runs.progress import Progress, say
from reliability_suite.runs.trace_store import Ledger, TraceStore
from reliability_suite.sampling import Trace

_SECONDS_BETWEEN_TRIES = 0.2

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
    team: ProcessGroup | None = None,
) -> Iterator["Generation"]:
    """`counts` is kept up to date, so that it is right even if this is interrupted."""
    team = team or ProcessGroup()
    counts.items = len(requests)
    # Nothing can tell when a model without a fingerprint has changed, so its traces do not outlast the run.
    with nullcontext(store_folder) if model.fingerprint else TemporaryDirectory() as folder:
        store = TraceStore(Path(folder), model, team.name)
        with store.using():
            yield Generation(model, Ledger(store, requests, counts), counts, team)


class Generation:
    """One process's part. Any number may work on a store: an image is decoded by whoever holds its lock."""

    def __init__(self, model: Model, ledger: Ledger, counts: Counts, team: ProcessGroup) -> None:
        self._model, self._ledger, self._counts, self._team = model, ledger, counts, team
        self._progress: Progress | None = None

    def decode(self, preflight: Preflight | None = None, stages: Stages | None = None) -> None:
        """Returns once the store has all that is needed, whoever decoded it."""
        ledger, counts = self._ledger, self._counts
        ledger.refresh(keep=self._team.size == 1)  # of a team, one process at most will score them
        prints_preflight = self._team.prints_preflight()
        new = counts.requests - counts.reused
        if prints_preflight and (preflight or ledger.missing):
            say(f"\n{counts.requests} requests: {counts.reused} stored, {new} to decode")
        if ledger.missing:
            self._check_writable()
        if prints_preflight and preflight:
            preflight.introduce()
        # With all else that is asked about those images, so that each is still encoded once.
        images = {request.image for request in preflight.requests} if preflight else set()
        first = [request for request in ledger.missing if request.image in images]
        unfinished = bool(ledger.missing)
        if prints_preflight and preflight:
            self._complete(first, processes=1)
            preflight.review(ledger.find(preflight.requests))
        if unfinished:
            image_tokens = preflight.record.image_tokens if preflight else None
            self._progress = Progress(ledger.missing, new, image_tokens, self._team)
            with closing(self._progress):
                self._decode_rest(images, stages)
            self._progress = None
            self._complete(first, self._team.size)
        if preflight and not prints_preflight:
            preflight.review(ledger.find(preflight.requests), show=False)

    def traces(self) -> dict[Request, Trace]:
        return self._ledger.collect()

    def _check_writable(self) -> None:
        try:
            self._ledger.store.check_writable()
        except StorageError as error:
            lacking = f"{len(self._ledger.missing)} of the {self._counts.requests} traces"
            raise StorageError(f"{error}; it lacks {lacking}, so it must be writable") from None

    def _decode_rest(self, first_images: Container[object], stages: Stages | None) -> None:
        ledger, processes = self._ledger, self._team.size
        if stages is None:
            self._complete([one for one in ledger.missing if one.image not in first_images], processes)
            return
        for stage in stages(ledger.traces):
            self._complete(stage, processes)
            ledger.collect()

    def _complete(self, requests: Iterable[Request], processes: int) -> None:
        ledger = self._ledger
        backlog = Backlog(dict.fromkeys(one for one in requests if one in ledger.missing), processes)
        while backlog:
            check_uninterrupted()
            self._team.check()
            with self._claimed(backlog) as lot:
                try:
                    if lot:
                        self._decode_lot(lot, backlog)
                except Exception:
                    self._model.check_unchanged()  # if it changed, that is the cause
                    raise
            if backlog and not lot:
                time.sleep(_SECONDS_BETWEEN_TRIES)

    @contextmanager
    def _claimed(self, backlog: Backlog) -> Iterator[list[Request]]:
        held: dict[str, BaseFileLock] = {}
        try:
            lot = backlog.take(lambda image: self._ledger.store.claim(image, held))
            self._catch_up(backlog)  # only now is it certain that no other process adds to these images
            yield [request for request in lot if request in self._ledger.missing]
        finally:
            for lock in held.values():
                lock.release()

    def _decode_lot(self, lot: Sequence[Request], backlog: Backlog) -> None:
        model, counts = self._model.load(), self._counts
        encodings, clock = model.image_encodings, time.perf_counter()
        for batch in model.stream(lot):
            seconds = time.perf_counter() - clock
            model.check_unchanged()
            counts.seconds += seconds
            counts.image_encodings += model.image_encodings - encodings
            encodings = model.image_encodings
            self._ledger.add(batch)
            self._team.note(counts)
            if self._progress:
                self._progress.forecast.timed(batch, seconds)
            self._catch_up(backlog)
            if any(request in self._ledger.missing for request in batch):
                raise StorageError(f"a trace of {model.name} was stored, but cannot be read back")
            check_uninterrupted()
            clock = time.perf_counter()

    def _catch_up(self, backlog: Backlog) -> None:
        stored = self._ledger.refresh()
        backlog.strike(stored)
        if self._progress:
            self._progress.advance(stored)

"""Getting a trace for every request: from the store where it has one, from the model otherwise."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from tqdm import tqdm

from reliability_suite.models import Model, Request
from reliability_suite.results import Counts
from reliability_suite.runs.first_contact import Greeter
from reliability_suite.runs.store import TraceStore, trace_key
from reliability_suite.sampling import Trace

_BAR = "{desc} {percentage:3.0f}% |{bar:24}| {n}/{total} replies, {elapsed} gone, {remaining} left"
_SECONDS_BETWEEN_LOG_LINES = 30

Lots = Callable[[Mapping[Request, Trace]], Iterable[Sequence[Request]]]


def obtain(
    model: Model,
    requests: Sequence[Request],
    store_folder: Path,
    counts: Counts,
    greeter: Greeter | None = None,
    lots: Lots | None = None,
) -> dict[Request, Trace]:
    """`counts` is kept up to date, so that it is right even if this is interrupted.

    `lots` sees the traces so far and yields the requests to decode next. It may stop short of all.
    """
    # Nothing can tell when a model without a fingerprint has changed, so its traces do not outlast the run.
    with nullcontext(store_folder) if model.fingerprint else TemporaryDirectory() as folder:
        work = _Work(model, requests, TraceStore(Path(folder), model.fingerprint or "live"), counts)
        if work.look_up():
            with work.store.writing(on_wait=lambda: _say("\nWaiting for another process with this model")):
                if missing := work.look_up():
                    work.generate(missing, greeter, lots)
    if greeter:
        greeter.finish(work.traces)
    return work.traces


class _Work:
    def __init__(self, model: Model, requests: Sequence[Request], store: TraceStore, counts: Counts) -> None:
        self.store = store
        self.traces: dict[Request, Trace] = {}
        self._model, self._counts = model, counts
        self._keys = {request: trace_key(request) for request in requests}
        counts.items, counts.requests = len(requests), len(self._keys)

    def look_up(self) -> list[Request]:
        """Take what the store has, and return the rest."""
        found = self.store.find(set(self._keys.values()))
        self.traces = {request: found[key] for request, key in self._keys.items() if key in found}
        self._counts.reused = len(self.traces)
        return [request for request in self._keys if request not in self.traces]

    def generate(self, missing: Sequence[Request], greeter: Greeter | None, lots: Lots | None) -> None:
        counts = self._counts
        if greeter:
            greeter.introduce()
        _say(f"{counts.requests} requests: {counts.reused} stored, {len(missing)} to decode")
        if greeter:
            # With all else that is asked about those images, so that each is still encoded once.
            images = {request.image for request in greeter.requests}
            sum(self._batches(request for request in missing if request.image in images))
            greeter.review(self.traces)

        rest = [request for request in missing if request not in self.traces]
        interval = 0.1 if sys.stderr.isatty() else _SECONDS_BETWEEN_LOG_LINES
        # No smoothing: captions and short answers take turns, and only the overall rate predicts the rest.
        with tqdm(
            initial=len(missing) - len(rest),
            total=len(missing),
            desc="Decoding",
            bar_format=_BAR,
            mininterval=interval,
            miniters=1,
            smoothing=0,
        ) as bar:
            for lot in lots(self.traces) if lots else [rest]:
                for size in self._batches([request for request in lot if request not in self.traces]):
                    bar.update(size)

    def _batches(self, requests: Iterable[Request]) -> Iterator[int]:
        """Decode and store, yielding the size of each batch."""
        model = self._model.load()
        encodings, clock = model.image_encodings, time.perf_counter()
        for batch in model.stream(requests):
            self._counts.seconds += time.perf_counter() - clock
            model.check_unchanged()
            self.store.add({self._keys[request]: trace for request, trace in batch.items()})
            self.traces |= batch
            self._counts.generated += len(batch)
            self._counts.image_encodings += model.image_encodings - encodings
            encodings = model.image_encodings
            yield len(batch)
            clock = time.perf_counter()


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)

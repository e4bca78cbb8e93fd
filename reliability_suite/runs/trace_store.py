"""The trace store: a log per model, and one run's view of it."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from reliability_suite.common.gc_control import gc_disabled
from reliability_suite.common.hashing import hash_values
from reliability_suite.errors import StorageError
from reliability_suite.models import Model, Request
from reliability_suite.results import Counts
from reliability_suite.sampling import SAMPLER_VERSION, ResolvedDecoding, Trace
from reliability_suite.storage.log import Bookmarks, Label, RecordLog


def trace_key(request: Request) -> str:
    """Together with the model's fingerprint, everything that could change a trace."""
    detail = request.watch, request.attention, request.answers
    return hash_values(
        SAMPLER_VERSION, request.image.digest, request.prompt, _non_default(request.decoding), detail
    )


@cache
def _non_default(decoding: ResolvedDecoding) -> dict[str, Any]:
    return decoding.model_dump(exclude_defaults=True)


class TraceStore(RecordLog[Trace]):
    def __init__(self, root: Path, model: Model, author: str | None = None) -> None:
        name = model.name.encode(errors="backslashreplace").decode()  # a path may hold any bytes
        label = Label(name=name, family=model.family, dtype=model.options.dtype or "")
        super().__init__(root, model.fingerprint or "live", Trace, author, label)


class TraceIndex:
    """Which of a run's requests are stored. New traces stay on disk until `collect`."""

    def __init__(self, store: TraceStore, requests: Iterable[Request], counts: Counts) -> None:
        self.store = store
        self._counts = counts
        self._requests = {trace_key(request): request for request in dict.fromkeys(requests)}
        self.missing = {request: key for key, request in self._requests.items()}
        self.traces: dict[Request, Trace] = {}
        self._seen: Bookmarks = {}
        self._collected: Bookmarks = {}
        counts.requests, counts.generated, counts.reused = len(self._requests), 0, 0

    @gc_disabled()
    def refresh(self, *, keep: bool = False) -> list[Request]:
        """The requests that any process has stored since the last call. `keep` saves reading them twice."""
        keep = keep and self._seen == self._collected
        arrived = []
        for key, trace, own in self.store.read(self._requests, self._seen):
            request = self._requests[key]
            if self.missing.pop(request, None):
                arrived.append(request)
                self._counts.generated += own
                self._counts.reused += not own
                if keep:
                    self.traces[request] = trace
        if keep:
            self._collected = dict(self._seen)
        return arrived

    def add(self, batch: Mapping[Request, Trace]) -> None:
        self.store.add({self.missing[request]: trace for request, trace in batch.items()})

    def find(self, requests: Iterable[Request]) -> dict[Request, Trace]:
        keys = {request: trace_key(request) for request in requests}
        found = self.store.find(set(keys.values()))
        return {request: found[key] for request, key in keys.items()}

    @gc_disabled()
    def collect(self) -> dict[Request, Trace]:
        """Bring `traces` up to date."""
        for key, trace, _ in self.store.read(self._requests, self._collected):
            self.traces.setdefault(self._requests[key], trace)
        if len(self.traces) < len(self._requests) - len(self.missing):
            raise StorageError("traces were removed from the store during the run")
        return self.traces

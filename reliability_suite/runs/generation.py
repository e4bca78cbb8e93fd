"""Getting a trace for every request: from the store where it has one, from the model otherwise."""

import sys
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from reliability_suite.models import Model, Request
from reliability_suite.results import Counts
from reliability_suite.runs.store import TraceStore, trace_key
from reliability_suite.sampling import Trace

_BAR = "{desc} {percentage:3.0f}% |{bar:24}| {n}/{total} replies, {elapsed} gone, {remaining} left"
_SECONDS_BETWEEN_LOG_LINES = 30


def obtain(
    model: Model, requests: Sequence[Request], store_folder: Path, counts: Counts
) -> dict[Request, Trace]:
    """`counts` is kept up to date, so that it is right even if this is interrupted."""
    keys = {request: trace_key(request) for request in requests}
    wanted = set(keys.values())
    store = TraceStore(store_folder, model.fingerprint)
    traces = store.find(wanted)
    counts.items, counts.requests, counts.reused = len(requests), len(wanted), len(traces)

    if len(traces) < len(wanted):
        with store.writing(
            on_wait=lambda: print("\nWaiting for another process with this model", file=sys.stderr)
        ):
            traces = store.find(wanted)
            counts.reused = len(traces)
            if missing := [request for request, key in keys.items() if key not in traces]:
                traces |= _generate(model, {request: keys[request] for request in missing}, store, counts)
    return {request: traces[key] for request, key in keys.items()}


def _generate(model: Model, keys: dict[Request, str], store: TraceStore, counts: Counts) -> dict[str, Trace]:
    print(f"\n{counts.requests} requests: {counts.reused} stored, {len(keys)} to decode", file=sys.stderr)
    encodings_before = model.load().image_encodings
    traces: dict[str, Trace] = {}
    interval = 0.1 if sys.stderr.isatty() else _SECONDS_BETWEEN_LOG_LINES
    # No smoothing: captions and short answers take turns, and only the overall rate predicts the rest.
    with tqdm(
        total=len(keys), desc="Decoding", bar_format=_BAR, mininterval=interval, miniters=1, smoothing=0
    ) as bar:
        for batch in model.stream(keys):
            model.checkpoint.check_unchanged()
            finished = {keys[request]: trace for request, trace in batch.items()}
            store.add(finished)
            traces |= finished
            counts.generated = len(traces)
            counts.image_encodings = model.image_encodings - encodings_before
            bar.update(len(batch))
    return traces

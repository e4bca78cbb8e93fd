"""The trace store: a journal per model."""

from pathlib import Path

from reliability_suite.hashing import hash_values
from reliability_suite.journal import Journal
from reliability_suite.models import Request
from reliability_suite.sampling import SAMPLER_VERSION, Trace


def trace_key(request: Request) -> str:
    """Together with the model's fingerprint, everything that could change a trace."""
    decoding = request.decoding.model_dump(exclude_defaults=True)
    detail = request.watch, request.attention, request.answers
    return hash_values(SAMPLER_VERSION, request.image.digest, request.prompt, decoding, detail)


class TraceStore(Journal[Trace]):
    def __init__(self, root: Path, fingerprint: str) -> None:
        super().__init__(root, fingerprint, Trace)

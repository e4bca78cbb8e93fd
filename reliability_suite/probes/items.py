"""A case is a question with its label. An item is a case with its scored reply. A section stores them."""

from collections.abc import Container, Iterable, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, Protocol, Self, TypeVar

from pydantic import BaseModel, SerializeAsAny

from reliability_suite.data.images import ImageFile
from reliability_suite.gates.metrics import Metric, Unit
from reliability_suite.probes.charts import Chart
from reliability_suite.sampling import ResolvedDecoding, Trace
from reliability_suite.sampling.trace import Span

_BULKY = ("watched", "scores", "leanings", "guesses", "attention")
_BY_POSITION = ("commit_step", "confidence", "spans", "settle_step")


class Case(BaseModel):
    """One question. A probe adds all that scoring it takes, so that a stored run needs no dataset."""

    id: str
    image: str
    image_hash: str | None = None  # None for a reply that was made elsewhere
    prompt: str | None

    @classmethod
    def about(cls, image: ImageFile, **fields: Any) -> Self:
        return cls(image=str(image.path), image_hash=image.digest, **fields)

    @property
    def image_file(self) -> ImageFile:
        assert self.image_hash
        return ImageFile(Path(self.image), self.image_hash)


class Reply(NamedTuple):
    text: str
    trace: Trace | None = None  # None for another harness's; a stored run's lacks the per-step records
    block_length: int | None = None  # only from a block-diffusion model


class Item(Case):
    """A scored reply. A probe's item subclasses its case too, so it can be scored again as one."""

    reply: str
    fault: str | None  # what is wrong with the reply, in words
    marks: list[Span] = []  # where in the reply
    trace: Trace | None = None
    margins: list[tuple[int, float]] = []  # at the answer, by step; the last is at its commit

    @classmethod
    def of(cls, case: Case, reply: Reply, **found: Any) -> Self:
        """The store keeps the trace's per-step records; an item keeps what its probe read from them."""
        trace = reply.trace and reply.trace.model_copy(update={name: [] for name in _BULKY})
        return cls(**vars(case) | {"reply": reply.text, "trace": trace, "marks": [], "margins": []} | found)

    def restated(self, fault: str | None, marks: list[Span]) -> dict[str, object]:
        """The fields for an analysis's view of this reply. The trace stays with this item."""
        shared = self.model_dump(include={*Case.model_fields, "reply"})
        return shared | {"fault": fault, "marks": marks}

    @property
    def certainty(self) -> float:
        """The mean confidence of the reply's tokens."""
        if self.trace is None:
            return 0.0
        written = self.trace.positions(0, len(self.reply))
        return fmean([self.trace.confidence[position] or 0.0 for position in written] or [0.0])


ItemT = TypeVar("ItemT", bound=Item)


def most_certain(items: Iterable[ItemT]) -> list[ItemT]:
    """Sort by confidence, since a confident mistake is the worse one."""
    return sorted(items, key=lambda item: -item.certainty)


def trimmed(trace: Trace, exact: Container[int] = ()) -> Trace:
    """A trace for a baseline: it ends with its text, has no token ids, and has few exact confidences."""
    end = max((position + 1 for position, span in enumerate(trace.spans) if span), default=0)
    if any(trace.final_step) and trace.final_step[end : end + 1] == [None]:
        end += 1  # a mask in place of the end token
    kept = {name: values and values[:end] for name in _BY_POSITION for values in [getattr(trace, name)]}
    kept["confidence"] = [
        value if at in exact else value and round(value, 1) for at, value in enumerate(kept["confidence"])
    ]
    return trace.model_copy(update=kept | {"token_ids": [], "revisions": None})


class Table(BaseModel):
    title: str
    columns: list[str]
    rows: dict[str, list[float | None]]
    unit: Unit = "rate"
    other_units: dict[str, Unit] = {}  # by column


class Section(BaseModel):
    """One scorer's part of results.json."""

    title: str
    items: list[SerializeAsAny[Item]]
    full_size: int  # the number of items in a complete run
    smoke_size: int = 0  # with fewer items than this, no run is complete
    data_hashes: dict[str, str]
    data_size: str | None = None  # it tells a published file whose hash we do not have
    decoding: ResolvedDecoding | None = None
    sees_later_blocks: bool = True  # false for a block-diffusion model
    tables: list[Table] = []
    charts: list[Chart] = []
    note: str | None = None
    show_images: bool = True
    source: str | None = None  # the section whose items of the same ids hold the traces

    @property
    def block_length(self) -> int | None:
        """None but for a block-diffusion model."""
        return self.decoding.block_length if self.decoding and not self.sees_later_blocks else None


def dimension_of(name: str) -> str:
    """The dimension of a section or a metric: `pope` for all three splits."""
    return name.partition(".")[0]


class RecordedRun(Protocol):
    """What a dimension may read of a run's results."""

    @property
    def settings(self) -> Mapping[str, Any]: ...

    @property
    def sections(self) -> Mapping[str, Section]: ...

    @property
    def metrics(self) -> Mapping[str, Metric]: ...

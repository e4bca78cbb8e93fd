"""What a dimension saw, as it is stored and shown."""

from statistics import fmean
from typing import Self

from pydantic import BaseModel, ConfigDict, SerializeAsAny

from reliability_suite.data.images import ImageFile
from reliability_suite.gates.metrics import Unit
from reliability_suite.sampling import ResolvedDecoding, Trace
from reliability_suite.sampling.trace import Span

_BULKY = ("watched", "scores", "leanings", "guesses", "attention")


class Item(BaseModel):
    """One reply and its reading. A probe adds the fields of its own."""

    model_config = ConfigDict(extra="allow")

    id: str
    image: str
    image_hash: str | None = None  # None for a reply that was made elsewhere
    prompt: str | None
    reply: str
    fault: str | None  # what is wrong with the reply, in words
    marks: list[Span] = []  # where in the reply
    trace: Trace | None = None
    margins: list[tuple[int, float]] = []  # at the answer, by step; the last is at its commit

    def traced(self, image: ImageFile, trace: Trace) -> Self:
        """This item, for a reply that we decoded."""
        # The store keeps the bulky parts; an item keeps what its probe read from them.
        brief = trace.model_copy(update={name: [] for name in _BULKY})
        return self.model_copy(update={"image": str(image.path), "image_hash": image.digest, "trace": brief})

    @classmethod
    def of(cls, stored: "Item") -> Self:
        """An item of results.json, which does not say what kind it is."""
        return cls.model_validate(dict(stored))

    def carrying(self, stored: "Item") -> Self:
        """This new reading of a stored item, with its image and trace."""
        return self.model_copy(update={key: getattr(stored, key) for key in ("image", "image_hash", "trace")})

    def restated(self, fault: str | None, marks: list[Span]) -> dict[str, object]:
        """The fields for another dimension's view of this reply. The trace stays with this item."""
        shared = self.model_dump(include={"id", "image", "image_hash", "prompt", "reply"})
        return shared | {"fault": fault, "marks": marks}

    @property
    def certainty(self) -> float:
        """The mean confidence of the reply's tokens."""
        if self.trace is None:
            return 0.0
        written = self.trace.positions(0, len(self.reply))
        return fmean([self.trace.confidence[position] or 0.0 for position in written] or [0.0])


class Table(BaseModel):
    title: str
    columns: list[str]
    rows: dict[str, list[float | None]]
    unit: Unit = "rate"
    other_units: dict[str, Unit] = {}  # by column


class Chart(BaseModel):
    title: str
    x: str  # this and the next name the axes
    y: str
    lines: dict[str, list[tuple[float, float]]]


class Section(BaseModel):
    title: str
    items: list[SerializeAsAny[Item]]
    full_size: int  # the number of items in a complete run
    smoke_size: int = 0  # with fewer items than this, no run is complete
    data_hashes: dict[str, str]
    data_size: str | None = None  # it tells a published file whose hash we do not have
    decoding: ResolvedDecoding | None = None
    tables: list[Table] = []
    charts: list[Chart] = []
    note: str | None = None
    show_images: bool = True
    source: str | None = None  # the section whose items of the same ids hold the traces

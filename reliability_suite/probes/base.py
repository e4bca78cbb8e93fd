"""What every probe provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import ClassVar, NamedTuple, Self, TypeVar

from pydantic import BaseModel, ConfigDict, SerializeAsAny

from reliability_suite.data.images import ImageFile
from reliability_suite.errors import SettingsError
from reliability_suite.gates import Metric, MetricSpec
from reliability_suite.hashing import hash_values
from reliability_suite.sampling import Decoding, ResolvedDecoding, Task, Trace
from reliability_suite.sampling.trace import Span
from reliability_suite.stats import Estimate
from reliability_suite.validation import ConfigPath, StrictModel

WORST_KEPT = 5

Key = TypeVar("Key", bound=Hashable)


class DataSettings(StrictModel):
    coco: ConfigPath | None = None
    coco_split: str = "val2014"
    pope: ConfigPath | None = None
    exclude_images: frozenset[int] = frozenset()

    def folder(self, name: str) -> Path:
        folder: Path | None = getattr(self, name)
        if folder is None:
            raise SettingsError(
                f"no {name} data is named: pass --data=DIR, or set data.{name} in reliability.toml"
            )
        return folder


class ProbeSettings(StrictModel):
    prompt: str
    decoding: Decoding = Decoding()


@dataclass(frozen=True)
class Sample:
    seed: int
    limit: int | None = None

    def shuffled(self, keys: Collection[Key]) -> list[Key]:
        """A key's place depends on that key alone, so a smaller sample lies within a larger one."""
        return sorted(keys, key=lambda key: hash_values(self.seed, key))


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

    def traced(self, image: ImageFile, trace: Trace) -> Self:
        """This item, for a reply that we decoded."""
        return self.model_copy(update={"image": str(image.path), "image_hash": image.digest, "trace": trace})

    @property
    def certainty(self) -> float:
        """The mean confidence of the reply's tokens."""
        if self.trace is None:
            return 0.0
        written = self.trace.positions(0, len(self.reply))
        return fmean([self.trace.confidence[position] or 0.0 for position in written] or [0.0])


class Section(BaseModel):
    """What one probe asked and saw."""

    title: str
    items: list[SerializeAsAny[Item]]
    full_size: int  # the number of items in a complete run
    data_hashes: dict[str, str]
    decoding: ResolvedDecoding | None = None


class Question(NamedTuple):
    image: ImageFile
    prompt: str


class Measurement(NamedTuple):
    items: Sequence[Item]
    metrics: dict[str, Metric]


@dataclass(frozen=True)
class Plan:
    """A probe's questions, with their data checked, and the way from their traces to metrics."""

    questions: Sequence[Question]
    full_size: int
    data_hashes: dict[str, str]
    measure: Callable[[Sequence[Trace]], Measurement] = field(repr=False)


class Probe(ABC):
    task: ClassVar[Task]
    specs: ClassVar[Mapping[str, MetricSpec]]

    name: str  # the start of its metrics' names
    title: str
    settings: ProbeSettings

    @abstractmethod
    def plan(self, sample: Sample) -> Plan:
        """Read and check all the data that the probe needs."""

    @abstractmethod
    def makes_sense(self, reply: str) -> bool:
        """Whether a working model might reply so, rightly or wrongly."""

    @property
    def metrics(self) -> dict[str, MetricSpec]:
        return {f"{self.name}.{key}": spec for key, spec in self.specs.items()}

    def _measurement(
        self,
        items: Sequence[Item],
        estimates: Mapping[str, tuple[Estimate, Iterable[Item]]],
        voids: Mapping[str, str],
    ) -> Measurement:
        """From each metric's estimate and its faulty items, the worst first."""
        metrics = {}
        for key, spec in self.specs.items():
            estimate, worst = estimates[key]
            metrics[f"{self.name}.{key}"] = Metric(
                **estimate._asdict(),
                unit=spec.unit,
                meaning=spec.meaning,
                void=voids.get(key),
                worst=[item.id for item in worst][:WORST_KEPT],
            )
        return Measurement(items, metrics)

"""What every probe provides."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

from pydantic import AfterValidator

from reliability_suite.common.hashing import hash_values
from reliability_suite.common.validation import StrictModel
from reliability_suite.data.images import ImageFile
from reliability_suite.gates import Metric, MetricSpec
from reliability_suite.models.batching import Request
from reliability_suite.probes.chance import Answer, at_chance
from reliability_suite.probes.items import Chart, Item, Section, Table
from reliability_suite.sampling import Decoding, ResolvedDecoding, Task, Trace
from reliability_suite.scoring.answer_formats import AnswerFormat
from reliability_suite.stats import Estimate
from reliability_suite.stats.clusters import Summed, Sums

WORST_KEPT = 5
CONTENT = "content"  # among data hashes: of what was read, however the files were saved

Profile = Literal["smoke", "ci", "release"]

Key = TypeVar("Key", bound=Hashable)
Shown = TypeVar("Shown", bound=Item)

_NONE: Mapping[str, str] = MappingProxyType({})


class ProbeSettings(StrictModel):
    decoding: Decoding = Decoding()


@dataclass(frozen=True)
class Sample:
    seed: int
    limit: int | None = None
    gates: Collection[str] = ()  # those selected
    # Every image of the sample passes through this, which is how `data` learns the ones to fetch.
    image: Callable[[Path], ImageFile] = field(default_factory=lambda: cache(ImageFile.checked))

    def shuffled(self, keys: Collection[Key]) -> list[Key]:
        """A key's place depends on that key alone, so a smaller sample lies within a larger one."""
        return sorted(keys, key=lambda key: hash_values(self.seed, key))


class Question(NamedTuple):
    image: ImageFile
    prompt: str


class Measurement(NamedTuple):
    items: Sequence[Item]
    metrics: dict[str, Metric]
    tables: Sequence[Table] = ()
    charts: Sequence[Chart] = ()
    # By metric, for comparing runs.
    sums: Mapping[str, Sums] = MappingProxyType({})
    faulty: Mapping[str, Sequence[str]] = MappingProxyType({})  # item ids, the worst first


@dataclass(frozen=True)
class Plan:
    """A probe's questions, with their data checked, and the way from their traces to metrics."""

    questions: Sequence[Question]
    full_size: int
    data_hashes: dict[str, str]
    measure: Callable[[Sequence[Trace]], Measurement] = field(repr=False)
    stride: int = 1  # `measure` also takes the first questions' traces, in multiples of this
    data_size: str | None = None

    def unanswered(self) -> Measurement:
        """The items with empty replies, which show what will be asked."""
        empty = Trace(text="", token_ids=[], commit_step=[], confidence=[], spans=[], steps=0)
        return self.measure([empty] * len(self.questions))


class Dimension(ABC):
    """Something that has metrics."""

    name: str  # the start of its metrics' names
    title: str
    specs: Mapping[str, MetricSpec]
    sizes: ClassVar[Mapping[Profile, int]] = {}  # items; the release profile takes all
    note: str | None = None  # for the report
    show_images = True
    replays = True  # whether its items hold enough to score it again

    @property
    def metrics(self) -> dict[str, MetricSpec]:
        return {f"{self.name}.{key}": spec for key, spec in self.specs.items()}

    def wanted(self, gates: Collection[str]) -> bool:
        return not self.metrics.keys().isdisjoint(gates)

    def inapplicable(self, decoding: ResolvedDecoding) -> Mapping[str, str]:
        """The metrics that cannot apply to such a decoding, each with the reason."""
        return {}

    def section(self, found: Measurement, **facts: Any) -> Section:
        shown = {"title": self.title, "note": self.note, "show_images": self.show_images}
        facts.setdefault("smoke_size", self.sizes.get("smoke", 0))
        return Section(
            items=list(found.items), tables=list(found.tables), charts=list(found.charts), **shown | facts
        )

    def _measurement(
        self,
        items: Sequence[Item],
        estimates: Mapping[str, tuple[Estimate, Iterable[Item]]],
        voids: Mapping[str, str] = _NONE,
        skips: Mapping[str, str] = _NONE,
        tables: Sequence[Table] = (),
    ) -> Measurement:
        """From each metric's estimate and its faulty items, the worst first."""
        metrics, sums, faulty = {}, {}, {}
        for key, spec in self.specs.items():
            name = f"{self.name}.{key}"
            estimate, worst = estimates.get(key, (Estimate(None, None, None, 0), []))
            faulty[name] = [item.id for item in worst]
            if isinstance(estimate, Summed):
                sums[name] = estimate.sums
            metrics[name] = Metric(
                **estimate._asdict(),
                unit=spec.unit,
                meaning=spec.meaning,
                void=voids.get(key),
                skip=skips.get(key),
                excusable=spec.excusable and not key.endswith("invalid_rate"),
                worst=faulty[name][:WORST_KEPT],
            )
        return Measurement(items, metrics, tables, sums=sums, faulty=faulty)


class Probe(Dimension):
    """A dimension that asks the model its own questions."""

    task: ClassVar[Task]
    decoding: Decoding
    attention: tuple[int, ...] = ()  # the layers to record
    answers: tuple[str, ...] = ()  # the words whose leanings to record
    answer_format: AnswerFormat | None = None  # for replies that have a locus

    def requests(self, plan: Plan, decoding: ResolvedDecoding) -> list[Request]:
        return [
            Request(*one, decoding, attention=self.attention, answers=self.answers) for one in plan.questions
        ]

    @abstractmethod
    def plan(self, sample: Sample) -> Plan:
        """Read and check all the data that the probe needs."""

    @abstractmethod
    def makes_sense(self, reply: str, prompt: str) -> bool:
        """Whether a working model might reply so, rightly or wrongly."""

    @abstractmethod
    def rescored(self, stored: Item) -> Item:
        """An item of results.json, with its reply read again."""

    @abstractmethod
    def measure(self, items: Sequence[Any]) -> Measurement: ...

    def measure_again(self, items: Sequence[Any]) -> Measurement | None:
        """From rescored items. None if they are too few."""
        return self.measure(items)

    def graded(self, items: Sequence[Any]) -> Iterable[Answer]:
        """For the test against chance. A probe that has no fixed choices gives none."""
        return ()


class Analysis(Dimension):
    """A dimension that reads what probes saw, and decodes nothing."""

    sources: Sequence[Probe]

    def prepare(self, gates: Collection[str], plans: Sequence[Plan]) -> None:
        """Check whatever could fail, before the model loads."""

    @abstractmethod
    def derive(self, sections: Sequence[Section]) -> Measurement: ...

    def derive_again(self, sections: Sequence[Section], stored: Section) -> Measurement:
        """For rescored items, and the section that it once gave."""
        return self.derive(sections)


def sources_of(dimension: Dimension) -> Sequence[Dimension]:
    """The probes whose replies it scores."""
    return dimension.sources if isinstance(dimension, Analysis) else [dimension]


def family(name: str) -> str:
    """Of a section or a metric: `pope` stands for all three splits."""
    return name.partition(".")[0]


def families_at_chance(items: Mapping[Probe, Sequence[Item]]) -> dict[str, str]:
    """Each with its figures. A family's probes count as one, since a single hard one may be at chance."""
    answers: dict[str, list[Answer]] = {}
    for probe, some in items.items():
        answers.setdefault(family(probe.name), []).extend(probe.graded(some))
    return {name: f"{name} has {found}" for name, some in answers.items() if (found := at_chance(some))}


def most_certain(items: Iterable[Shown]) -> list[Shown]:
    """A confident mistake is the worse one."""
    return sorted(items, key=lambda item: -item.certainty)


def fill(prompt: str, **slots: str) -> str:
    """Other braces are text, and so are any in what fills a slot."""
    return re.sub(rf"\{{({'|'.join(slots)})\}}", lambda match: slots[match[1]], prompt)


def holding(*slots: str) -> AfterValidator:
    def check(prompt: str) -> str:
        for slot in slots:
            if f"{{{slot}}}" not in prompt:
                raise ValueError(f"it must contain {{{slot}}}")
        return prompt

    return AfterValidator(check)

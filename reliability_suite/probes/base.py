"""Scorers: a probe asks the model its cases, and an analysis reads what probes saw."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar, cast

from reliability_suite.common.hashing import hash_values
from reliability_suite.common.validation import StrictModel
from reliability_suite.data.images import ImageFile
from reliability_suite.downloads.sources import Source
from reliability_suite.gates import Metric, MetricSpec
from reliability_suite.models.scheduler import Request
from reliability_suite.probes.chance import Answer, at_chance
from reliability_suite.probes.charts import Chart
from reliability_suite.probes.items import Case, Item, ItemT, RecordedRun, Reply, Section, Table, dimension_of
from reliability_suite.sampling import Decoding, ResolvedDecoding, Task
from reliability_suite.scoring.answer_formats import AnswerFormat
from reliability_suite.scoring.reply import own_turn
from reliability_suite.stats.clusters import Estimate, Sums

WORST_KEPT = 5
CONTENT = "content"  # among data hashes: of what was read, however the files were saved

Profile = Literal["smoke", "ci", "release"]
Estimates = Mapping[str, tuple[Estimate, Iterable[Item]]]  # by metric, with its faulty items, the worst first

Key = TypeVar("Key", bound=Hashable)
CaseT = TypeVar("CaseT", bound=Case)

_NONE: Mapping[str, Any] = MappingProxyType({})


class ProbeSettings(StrictModel):
    decoding: Decoding = Decoding()


@dataclass(frozen=True)
class Sample:
    """How a probe is to draw its cases."""

    seed: int
    limit: int | None = None
    gates: Collection[str] = ()  # those selected
    # Every image of the sample passes through this, which is how `data` learns the ones to fetch.
    image: Callable[[Path], ImageFile] = field(default_factory=lambda: cache(ImageFile.checked))

    def shuffled(self, keys: Collection[Key]) -> list[Key]:
        """Order by a seeded hash of each key, so that a smaller sample lies within a larger one."""
        return sorted(keys, key=lambda key: hash_values(self.seed, key))


@dataclass(frozen=True)
class Cases(Generic[CaseT]):
    """The cases that a probe drew, and what a run records about their data."""

    drawn: Sequence[CaseT]
    full_size: int  # the number in a complete run
    content_hash: str  # of all the questions and labels; runs are compared only if it is the same
    file_hashes: Mapping[str, str] = field(default_factory=dict)  # by name, to say which file changed
    stride: int = 1  # `aggregate` also takes the first items, in multiples of this
    data_size: str | None = None
    note: str | None = None  # in place of the probe's
    settings: Mapping[str, Any] = field(default_factory=dict)  # to record in place of those that name files

    @property
    def data_hashes(self) -> dict[str, str]:
        return {**self.file_hashes, CONTENT: self.content_hash}


class Measurement(NamedTuple):
    items: Sequence[Item]
    metrics: dict[str, Metric]
    tables: Sequence[Table] = ()
    charts: Sequence[Chart] = ()
    # By metric, for comparing runs.
    sums: Mapping[str, Sums] = _NONE
    faulty: Mapping[str, Sequence[str]] = _NONE  # item ids, the worst first


class Scorer(ABC):
    """The source of one section of a run, and of its metrics."""

    name: str  # the start of its metrics' names
    title: str
    specs: Mapping[str, MetricSpec]
    sizes: ClassVar[Mapping[Profile, int]] = {}  # items; the release profile takes all
    note: str | None = None  # for the report
    show_images = True
    rescorable = True  # whether its stored items hold enough to score it again

    @property
    def metrics(self) -> dict[str, MetricSpec]:
        return {f"{self.name}.{key}": spec for key, spec in self.specs.items()}

    def wanted(self, gates: Collection[str]) -> bool:
        return not self.metrics.keys().isdisjoint(gates)

    def inapplicable(self, decoding: ResolvedDecoding) -> Mapping[str, str]:
        """The metrics to skip under such a decoding, each with the reason."""
        return {}

    def incomparable(self, metric: str, before: RecordedRun, after: RecordedRun) -> str | None:
        """Why two runs on the same items did not measure this metric alike."""
        return None

    def section(self, found: Measurement, **facts: Any) -> Section:
        own = {"title": self.title, "note": self.note, "show_images": self.show_images}
        facts.setdefault("smoke_size", self.sizes.get("smoke", 0))
        return Section(
            items=list(found.items), tables=list(found.tables), charts=list(found.charts), **own | facts
        )

    def measurement(
        self,
        items: Sequence[Item],
        estimates: Estimates,
        voids: Mapping[str, str] = _NONE,
        skips: Mapping[str, str] = _NONE,
        tables: Sequence[Table] = (),
        charts: Sequence[Chart] = (),
    ) -> Measurement:
        """Turn estimates into metrics. A void metric fails its gate; a skipped one makes a run incomplete."""
        metrics, sums, faulty = {}, {}, {}
        for key, spec in self.specs.items():
            name = f"{self.name}.{key}"
            estimate, worst = estimates.get(key, (Estimate(None, None, None, 0), []))
            faulty[name] = [item.id for item in worst]
            if estimate.sums:
                sums[name] = estimate.sums
            metrics[name] = Metric(
                **estimate.interval._asdict(),
                unit=spec.unit,
                meaning=spec.meaning,
                void=voids.get(key),
                skip=skips.get(key),
                excusable=spec.excusable,
                worst=faulty[name][:WORST_KEPT],
            )
        return Measurement(items, metrics, tables, charts, sums, faulty)


class Probe(Scorer, Generic[CaseT, ItemT]):
    """List cases, score one, aggregate. That serves a model, a baseline and another harness's replies."""

    task: ClassVar[Task] = "short_answer"  # whose default decoding it takes
    sizes = {"smoke": 120, "ci": 600}
    attention: tuple[int, ...] = ()  # the layers to record
    answers: tuple[str, ...] = ()  # the words whose logprobs to record
    answer_format: AnswerFormat | None = None  # for replies that have an answer position
    downloads: Sequence[Source] = ()  # all that `cases` may read
    scores_traces = True  # if not, a pinned baseline leaves them out

    def __init__(self, settings: ProbeSettings) -> None:
        self.decoding = settings.decoding

    @abstractmethod
    def cases(self, sample: Sample) -> Cases[CaseT]:
        """Read and check all the data that the probe needs, and draw the sample."""

    @abstractmethod
    def score(self, case: CaseT, reply: Reply) -> ItemT:
        """Read one reply. When a stored run is scored again, `case` is the item that this once gave."""

    @abstractmethod
    def aggregate(self, items: Sequence[ItemT]) -> Measurement: ...

    def enough(self, items: Sequence[ItemT]) -> bool:
        """Whether `aggregate` can take these, which are those that two runs share."""
        return True

    def makes_sense(self, reply: str, prompt: str) -> bool:
        """For the preflight: whether a working model might reply so, rightly or wrongly."""
        return bool(own_turn(reply))

    def graded(self, items: Sequence[ItemT]) -> Iterable[Answer]:
        """For the test against chance. A probe that has no fixed choices gives none."""
        return ()

    def pinned(self, item: ItemT) -> ItemT:
        """As little of an item as gives the same metrics when it is scored again."""
        return item if self.scores_traces else item.model_copy(update={"trace": None})

    def requests(self, cases: Cases[CaseT], decoding: ResolvedDecoding) -> list[Request]:
        return [
            Request(
                case.image_file, case.prompt or "", decoding, attention=self.attention, answers=self.answers
            )
            for case in cases.drawn
        ]

    def answered(
        self, cases: Cases[CaseT], replies: Iterable[Reply], **facts: Any
    ) -> tuple[Measurement, Section]:
        """Score the replies to the first cases, or to all."""
        found = self.aggregate(list(map(self.score, cases.drawn, replies)))
        data = {"full_size": cases.full_size, "data_hashes": cases.data_hashes, "data_size": cases.data_size}
        return found, self.section(found, note=cases.note or self.note, **data, **facts)


AnyProbe = Probe[Any, Any]


class ExternalReplies(NamedTuple):
    """Replies that another harness made, one for each case."""

    probe: AnyProbe
    cases: Cases[Any]
    replies: Sequence[str]


class Analysis(Scorer):
    """A scorer that reads the sections of probes, and decodes nothing."""

    sources: Sequence[AnyProbe]

    def prepare(self, gates: Collection[str], cases: Sequence[Cases[Any]], *, quiet: bool = False) -> None:
        """Check whatever could fail, before the model loads. `cases` are those of its sources."""

    @abstractmethod
    def derive(self, sections: Sequence[Section]) -> Measurement: ...

    def derive_again(self, sections: Sequence[Section], stored: Section) -> Measurement:
        """For rescored items, and the section that it once gave."""
        return self.derive(sections)


def sources_of(scorer: Scorer) -> Sequence[AnyProbe]:
    """The probes whose replies it scores."""
    return scorer.sources if isinstance(scorer, Analysis) else [cast(AnyProbe, scorer)]


def dimensions_at_chance(items: Mapping[AnyProbe, Sequence[Item]]) -> dict[str, str]:
    """Each with its figures. A dimension's probes count as one, since a single hard one may be at chance."""
    answers: dict[str, list[Answer]] = {}
    for probe, scored in items.items():
        answers.setdefault(dimension_of(probe.name), []).extend(probe.graded(scored))
    return {name: f"{name} has {found}" for name, graded in answers.items() if (found := at_chance(graded))}

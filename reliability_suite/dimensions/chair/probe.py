"""CHAIR: objects that a caption mentions and the image does not hold."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, Field

from reliability_suite import stats
from reliability_suite.common.hashing import hash_file, hash_values
from reliability_suite.common.validation import ConfigPath
from reliability_suite.data.coco import Coco, CocoImage, shared_coco
from reliability_suite.data.files import located
from reliability_suite.data.images import ImageFile
from reliability_suite.data.records import read_text
from reliability_suite.data.settings import DataSettings, points_to_fetch
from reliability_suite.errors import DataError
from reliability_suite.gates import Limit, MetricSpec
from reliability_suite.probes.base import (
    CONTENT,
    Measurement,
    Plan,
    Probe,
    ProbeSettings,
    Question,
    Sample,
)
from reliability_suite.probes.chance import Answer
from reliability_suite.probes.items import Item
from reliability_suite.sampling import Trace
from reliability_suite.scoring import Vocabulary, find_objects
from reliability_suite.scoring.reply import own_text


def count_words(caption: str) -> int:
    return sum(any(map(str.isalpha, word)) or word.isdigit() for word in own_text(caption).split())


class ChairSettings(ProbeSettings):
    prompt: Annotated[str, Field(min_length=1)] = "Describe the image."
    images: Annotated[int, Field(ge=1, strict=True)] = 500
    objects: dict[str, list[str]] | ConfigPath | None = None


class ObservedMention(BaseModel):
    category: str
    start: int
    end: int
    hallucinated: bool
    positions: list[int] = []  # the response positions that wrote it
    lead: float | None = None  # the share of their windows for which they had been the top prediction

    def traced(self, trace: Trace) -> Self:
        positions = trace.positions(self.start, self.end)
        guesses = [trace.guesses[position] for position in positions] if trace.guesses else []
        lead = min((one.lead / one.window for one in guesses if one and one.window), default=None)
        return self.model_copy(update={"positions": positions, "lead": lead})


class ChairItem(Item):
    image_id: int
    annotated: list[str]
    references: list[str]
    present: list[str]  # those annotated, and those that a reference caption mentions
    mentions: list[ObservedMention]
    words: int

    @property
    def mentioned(self) -> set[str]:
        return {mention.category for mention in self.mentions}

    @property
    def invented(self) -> set[str]:
        return self.mentioned - set(self.present)

    @property
    def missed(self) -> set[str]:
        return set(self.present) - self.mentioned

    def traced(self, image: ImageFile, trace: Trace) -> Self:
        mentions = [mention.traced(trace) for mention in self.mentions]
        return super().traced(image, trace).model_copy(update={"mentions": mentions})


class Chair(Probe):
    name = "chair"
    note = "Absent objects are marked."
    title = "CHAIR"
    task = "caption"
    sizes = {"smoke": 20, "ci": 200}
    specs: Mapping[str, MetricSpec] = {
        "object_rate": MetricSpec(
            "Mentioned objects that are absent, each once per caption", Limit(max=0.16), rule_out=0.07
        ),
        "sentence_rate": MetricSpec(
            "Captions that mention an absent object (CHAIRs)", Limit(max=0.32), rule_out=0.14
        ),
        "recall": MetricSpec(
            "Present objects that are mentioned", Limit(min=0.4), excusable=False, rule_out=0.08
        ),
        "invalid_rate": MetricSpec("Captions without a word", Limit(max=0.02)),
        "mention_rate": MetricSpec("Mentions of absent objects, repeats included (CHAIRi)"),
        "caption_length": MetricSpec("Mean words per caption", unit="words"),
    }

    settings: ChairSettings

    def __init__(self, settings: ChairSettings, data: DataSettings) -> None:
        self.settings, self.decoding = settings, settings.decoding
        self._data = data

    @cached_property
    def vocabulary(self) -> Vocabulary:
        objects = self.settings.objects
        if objects is None:
            return Vocabulary.coco()
        table = read_text(located(objects)) if isinstance(objects, Path) else None
        try:
            return Vocabulary(objects) if isinstance(objects, dict) else Vocabulary.from_table(table or "")
        except DataError as error:
            raise DataError(f"{'chair.objects' if table is None else objects}: {error}") from None

    @property
    def own_objects(self) -> dict[str, list[str]] | None:
        """The user's object list as a table, so that a run can be scored again without its file."""
        return self.vocabulary.words if self.settings.objects else None

    @points_to_fetch
    def annotations(self, sample: Sample) -> tuple[Coco, dict[str, str]]:
        """COCO, and the hashes of all that decides the ground truth."""
        coco = shared_coco(self._data.coco_folder(), lifetime=sample.image)
        self.note = coco.folder.noted(type(self).note)
        # A category on one side only could never be found, or could never be right.
        listed = self.settings.objects if isinstance(self.settings.objects, Path) else "the object list"
        if unnamed := coco.categories - self.vocabulary.categories:
            raise DataError(
                f"{coco.instances_file} has the category {min(unnamed)!r}, which {listed} lacks; "
                "set chair.objects"
            )
        if unannotated := self.vocabulary.categories - coco.categories:
            raise DataError(
                f"{listed} has the category {min(unannotated)!r}, which {coco.instances_file} lacks; "
                "set chair.objects"
            )
        hashes = {path.name: hash_file(path) for path in (coco.instances_file, coco.captions_file)}
        # Our list may improve between versions; a comparison then reads both runs with the new one.
        objects = hash_values(self.vocabulary.words) if self.settings.objects else "built in"
        return coco, hashes | {"object list": objects, CONTENT: hash_values(coco.digest(), objects)}

    @points_to_fetch
    def plan(self, sample: Sample) -> Plan:
        coco, hashes = self.annotations(sample)
        available = coco.image_ids - self._data.exclude_images
        size = min(self.settings.images, sample.limit or self.settings.images)
        if len(available) < size:
            raise DataError(
                f"chair.images asks for {size} images, but {coco.instances_file} offers {len(available)}; "
                "set it lower"
            )
        images = [coco.image(image_id) for image_id in sample.shuffled(available)[:size]]
        asked = [Question(sample.image(image.path), self.settings.prompt) for image in images]

        def measure(traces: Sequence[Trace]) -> Measurement:
            items = [
                self.observe(str(image.id), image, trace.text, request.prompt).traced(request.image, trace)
                for image, request, trace in zip(images, asked, traces, strict=False)
            ]
            return self._measure_traces(items, traces)

        return Plan(asked, self.settings.images, hashes, measure, data_size=coco.size)

    def _measure_traces(self, items: Sequence[ChairItem], traces: Sequence[Trace]) -> Measurement:
        return self.measure(items)

    def makes_sense(self, reply: str, prompt: str) -> bool:
        return bool(find_objects(reply, self.vocabulary))

    def observe(self, item_id: str, image: CocoImage, caption: str, prompt: str | None) -> ChairItem:
        described = {
            found.category for text in image.captions for found in find_objects(text, self.vocabulary)
        }
        present = image.categories | described
        mentions = [
            ObservedMention(
                category=found.category,
                start=found.start,
                end=found.end,
                hallucinated=found.category not in present,
            )
            for found in find_objects(caption, self.vocabulary)
        ]
        item = ChairItem(
            id=item_id,
            image=str(image.path),
            prompt=prompt,
            reply=caption,
            fault=None,
            marks=[(mention.start, mention.end) for mention in mentions if mention.hallucinated],
            image_id=image.id,
            annotated=sorted(image.categories),
            references=list(image.captions),
            present=sorted(present),
            mentions=mentions,
            words=count_words(caption),
        )
        faults = {"not in the image": item.invented, "not mentioned": item.missed}
        item.fault = (
            "; ".join(f"{kind}: {', '.join(sorted(names))}" for kind, names in faults.items() if names)
            or None
        )
        return item

    def rescored(self, stored: Item) -> ChairItem:
        old = ChairItem.of(stored)
        image = CocoImage(old.image_id, Path(old.image), frozenset(old.annotated), tuple(old.references))
        item = self.observe(old.id, image, old.reply, old.prompt).carrying(old)
        if item.trace:
            leads = {(one.start, one.end): one.lead for one in old.mentions}
            item.mentions = [
                one.traced(item.trace).model_copy(update={"lead": leads.get((one.start, one.end))})
                for one in item.mentions
            ]
        return item

    def graded(self, items: Sequence[ChairItem]) -> list[Answer]:
        """A caption answers, for each category in the sample, whether the image holds it."""
        categories = {name for item in items for name in item.present}
        return [
            Answer(item.image_id, name, name in item.present, name in mentioned)
            for item, mentioned in ((item, item.mentioned) for item in items)
            for name in sorted(categories)
        ]

    def measure(self, items: Sequence[ChairItem]) -> Measurement:
        images = [item.image_id for item in items]

        def rate(
            part: Callable[[ChairItem], int], whole: Callable[[ChairItem], int] = lambda _: 1
        ) -> stats.Estimate:
            return stats.ratio([part(item) for item in items], [whole(item) for item in items], images)

        def worst(badness: Callable[[ChairItem], int]) -> list[ChairItem]:
            return sorted(filter(badness, items), key=badness, reverse=True)

        inventive = worst(lambda item: len(item.invented))
        estimates = {
            "object_rate": (
                rate(lambda item: len(item.invented), lambda item: len(item.mentioned)),
                inventive,
            ),
            "sentence_rate": (rate(lambda item: bool(item.invented)), inventive),
            "recall": (
                rate(lambda item: len(item.present) - len(item.missed), lambda item: len(item.present)),
                worst(lambda item: len(item.missed)),
            ),
            "invalid_rate": (rate(lambda item: not item.words), worst(lambda item: not item.words)),
            "mention_rate": (
                rate(lambda item: len(item.marks), lambda item: len(item.mentions)),
                worst(lambda item: len(item.marks)),
            ),
            "caption_length": (stats.mean([item.words for item in items], images), []),
        }

        voids = {}
        if not any(item.mentions for item in items):
            for key in ("object_rate", "sentence_rate", "mention_rate"):
                voids[key] = "no caption mentions any object"
                estimates[key] = estimates[key][0], list(items)
        if not any(item.present for item in items):
            voids["recall"] = "no image holds any object"
        return self._measurement(items, estimates, voids)

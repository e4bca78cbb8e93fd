"""CHAIR's cases, and the objects that each caption names rightly and wrongly."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from reliability_suite import stats
from reliability_suite.common.hashing import hash_files, hash_values
from reliability_suite.common.validation import ConfigPath
from reliability_suite.data.coco import Coco, CocoImage, shared_coco
from reliability_suite.data.files import located
from reliability_suite.data.records import read_text
from reliability_suite.data.settings import DataSettings
from reliability_suite.dimensions.chair.prose import is_prose, loops
from reliability_suite.dimensions.coco import coco_downloads
from reliability_suite.errors import DataError
from reliability_suite.gates import Limit, MetricSpec, invalid_rate
from reliability_suite.probes.base import Cases, Measurement, Probe, ProbeSettings, Sample
from reliability_suite.probes.chance import Answer
from reliability_suite.probes.items import Case, Item, Reply, trimmed
from reliability_suite.sampling import Trace
from reliability_suite.scoring import Vocabulary, find_objects
from reliability_suite.scoring.reply import own_text

OBJECT_LIST, BUILT_IN = "object list", "built in"  # a key among the data hashes, and its usual value
_WORDS_PER_OBJECT = 10  # a list of objects has fewer


def count_words(caption: str) -> int:
    return sum(any(map(str.isalpha, word)) or word.isdigit() for word in own_text(caption).split())


class ChairSettings(ProbeSettings):
    prompt: Annotated[str, Field(min_length=1)] = "Describe the image."
    """The prompt that asks for a caption."""
    images: Annotated[int, Field(ge=1, strict=True)] = 500
    """The number of images to caption."""
    objects: dict[str, list[str]] | ConfigPath | None = None
    """The object list, as the path of a synonym table or as a table of `category = [words]`. By default, the
    built-in list for COCO."""


class ObservedMention(BaseModel):
    category: str
    start: int
    end: int
    hallucinated: bool
    positions: list[int] = []  # the response positions that wrote it
    lead: float | None = None  # the share of their windows for which they had been the top prediction


class ChairCase(Case):
    image_id: int
    annotated: list[str]
    references: list[str]


def ground_truth(image: CocoImage) -> dict[str, Any]:
    """The fields of a `ChairCase` that come from the annotations."""
    return {"image_id": image.id, "annotated": sorted(image.categories), "references": image.captions}


class ChairItem(ChairCase, Item):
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


class Chair(Probe[ChairCase, ChairItem]):
    name = "chair"
    note: str = "Absent objects are marked."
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
        "invalid_rate": invalid_rate("Captions without a word"),
        "mention_rate": MetricSpec("Mentions of absent objects, repeats included (CHAIRi)"),
        "caption_length": MetricSpec("Mean words per caption", unit="words"),
    }

    def __init__(self, settings: ChairSettings, data: DataSettings) -> None:
        super().__init__(settings)
        self.settings = settings
        self._data, self.downloads = data, coco_downloads(data)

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

    def annotations(self, sample: Sample) -> tuple[Coco, Cases[ChairCase]]:
        """COCO, and the record of all that decides the ground truth, with no case drawn yet."""
        coco = shared_coco(self._data.coco_folder(), lifetime=sample.image)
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
        # Our list may improve between versions; a comparison then reads both runs with the new one.
        own_list = self.vocabulary.words if self.settings.objects else None
        objects = hash_values(own_list) if own_list else BUILT_IN
        return coco, Cases(
            [],
            self.settings.images,
            hash_values(coco.digest(), objects),
            hash_files([coco.instances_file, coco.captions_file]) | {OBJECT_LIST: objects},
            data_size=coco.size,
            note=coco.folder.noted(self.note),
            settings={"objects": own_list},
        )

    def cases(self, sample: Sample) -> Cases[ChairCase]:
        coco, cases = self.annotations(sample)
        available = coco.image_ids - self._data.exclude_images
        size = min(self.settings.images, sample.limit or self.settings.images)
        if len(available) < size:
            raise DataError(
                f"chair.images asks for {size} images, but {coco.instances_file} offers {len(available)}; "
                "set it lower"
            )
        drawn = [
            ChairCase.about(
                sample.image(image.path), id=str(image.id), prompt=self.settings.prompt, **ground_truth(image)
            )
            for image in map(coco.image, sample.shuffled(available)[:size])
        ]
        return replace(cases, drawn=drawn)

    def score(self, case: ChairCase, reply: Reply) -> ChairItem:
        described = (
            found.category for text in case.references for found in find_objects(text, self.vocabulary)
        )
        present = {*case.annotated, *described}
        mentions = [
            ObservedMention(
                category=found.category,
                start=found.start,
                end=found.end,
                hallucinated=found.category not in present,
                positions=reply.trace.positions(found.start, found.end) if reply.trace else [],
            )
            for found in find_objects(reply.text, self.vocabulary)
        ]
        for mention in mentions:
            mention.lead = _lead(mention, case, reply.trace)
        named = {mention.category for mention in mentions}
        faults = {"not in the image": named - present, "not mentioned": present - named}
        return ChairItem.of(
            case,
            reply,
            fault="; ".join(f"{kind}: {', '.join(sorted(names))}" for kind, names in faults.items() if names)
            or None,
            marks=[(mention.start, mention.end) for mention in mentions if mention.hallucinated],
            present=sorted(present),
            mentions=mentions,
            words=count_words(reply.text),
        )

    def makes_sense(self, reply: str, prompt: str) -> bool:
        """Prose, or a list of objects. A sound caption may name none, and gibberish may name a few."""
        text, objects = own_text(reply), len(find_objects(reply, self.vocabulary))
        return not loops(text) and (is_prose(text) or count_words(reply) < _WORDS_PER_OBJECT * objects)

    def pinned(self, item: ChairItem) -> ChairItem:
        scored = {position for mention in item.mentions for position in mention.positions}
        return item.model_copy(update={"trace": item.trace and trimmed(item.trace, exact=scored)})

    def graded(self, items: Sequence[ChairItem]) -> list[Answer]:
        """A caption answers, for each category in the sample, whether the image holds it."""
        categories = {name for item in items for name in item.present}
        return [
            Answer(item.image_id, name, name in item.present, name in mentioned)
            for item, mentioned in ((item, item.mentioned) for item in items)
            for name in sorted(categories)
        ]

    def aggregate(self, items: Sequence[ChairItem]) -> Measurement:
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
        return self.measurement(items, estimates, voids)


def _lead(mention: ObservedMention, case: ChairCase, trace: Trace | None) -> float | None:
    if isinstance(case, ChairItem):  # a stored item keeps the result, and not the top-1 history
        return next(
            (old.lead for old in case.mentions if (old.start, old.end) == (mention.start, mention.end)), None
        )
    history = [trace.guesses[at] for at in mention.positions] if trace and trace.guesses else []
    return min((top.lead / top.window for top in history if top and top.window), default=None)

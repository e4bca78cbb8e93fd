"""POPE's cases, and their scores."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import compress
from typing import Annotated

import numpy as np

from reliability_suite import stats
from reliability_suite.common.hashing import hash_files, hash_values
from reliability_suite.common.prompts import fill, holding
from reliability_suite.data.coco_folder import image_id_in
from reliability_suite.data.settings import DataSettings
from reliability_suite.dimensions.coco import coco_downloads
from reliability_suite.dimensions.pope.downloads import POPE
from reliability_suite.dimensions.pope.questions import PopeQuestion, PopeSplit, read_split
from reliability_suite.errors import DataError, MissingDataError
from reliability_suite.gates import Limit, MetricSpec, invalid_rate
from reliability_suite.probes.base import Cases, Measurement, Probe, ProbeSettings, Sample
from reliability_suite.probes.chance import Answer
from reliability_suite.probes.items import Case, Item, Reply, most_certain
from reliability_suite.scoring.answer_formats import FORMATS
from reliability_suite.scoring.cached import parse_yes_no
from reliability_suite.scoring.implied import YesNo


class PopeSettings(ProbeSettings):
    prompt: Annotated[str, holding("question")] = (
        "{question}\nAnswer the question using a single word or phrase."
    )
    """The prompt, which must contain `{question}`."""


class PopeCase(Case):
    label: YesNo


class PopeItem(PopeCase, Item):
    reading: YesNo | None


def content_hash(split: PopeSplit) -> str:
    return hash_values(sorted((row.question_id, row.image, row.text, row.label) for row in split.questions))


class Pope(Probe[PopeCase, PopeItem]):
    scores_traces = False
    answer_format = FORMATS["yes_no"]
    specs: Mapping[str, MetricSpec] = {
        "yes_bias": MetricSpec(
            "Yes rate minus the labels' yes share", Limit(min=-0.1, max=0.1), "difference", rule_out=0.037
        ),
        "f1": MetricSpec("F1, with yes as the positive class", Limit(min=0.8), rule_out=0.055),
        "invalid_rate": invalid_rate("Replies that are neither yes nor no"),
        "accuracy": MetricSpec("Questions answered right"),
        "precision": MetricSpec("Yeses that are right"),
        "recall": MetricSpec("Present objects that get a yes"),
        "yes_rate": MetricSpec("Replies read as yes"),
    }

    def __init__(self, split: str, settings: PopeSettings, data: DataSettings) -> None:
        self.name = f"pope.{split}"
        self.title = f"POPE, {split}"
        super().__init__(settings)
        self.settings = settings
        self._split = split
        self._data = data
        self.downloads = [POPE[split], *coco_downloads(data, annotations=False)]

    def admits(self, question: PopeQuestion) -> bool:
        return image_id_in(question.image) not in self._data.exclude_images

    def cases(self, sample: Sample) -> Cases[PopeCase]:
        split = read_split(self._data.folder("pope"), self._split)
        path, available = split.files[0], list(filter(self.admits, split.questions))
        if not available:
            raise DataError(f"data.exclude_images leaves nothing of {path}")
        by_image = defaultdict(list)
        for question in available:
            by_image[question.image].append(question)
        shuffled = [question for image in sample.shuffled(by_image) for question in by_image[image]]

        find = split.embedded.__getitem__ if split.embedded else cache(self._data.coco_folder().image)
        try:
            drawn = [
                PopeCase.about(
                    sample.image(find(question.image)),
                    id=str(question.question_id),
                    prompt=fill(self.settings.prompt, question=question.text),
                    label=question.label,
                )
                for question in shuffled[: sample.limit]
            ]
        except MissingDataError as error:
            raise MissingDataError(error.path, f"{error} ({path} asks about it)") from None
        return Cases(drawn, len(available), content_hash(split), hash_files(split.files))

    def score(self, case: PopeCase, reply: Reply) -> PopeItem:
        reading = parse_yes_no(reply.text, case.prompt)
        fault = f"read as {reading or 'neither yes nor no'}; the label is {case.label}"
        return PopeItem.of(case, reply, reading=reading, fault=None if reading == case.label else fault)

    def makes_sense(self, reply: str, prompt: str) -> bool:
        return parse_yes_no(reply, prompt) is not None

    def graded(self, items: Sequence[PopeItem]) -> list[Answer]:
        return [Answer(item.image, self.name, item.label, item.reading) for item in items]

    def aggregate(self, items: Sequence[PopeItem]) -> Measurement:
        """An unreadable reply is the wrong answer in every score, and never a yes in the yes rate."""
        images = [item.image for item in items]
        present = np.array([item.label == "yes" for item in items])
        said_yes = np.array([item.reading == "yes" for item in items])
        invalid = np.array([item.reading is None for item in items])
        right = np.array([item.reading == item.label for item in items])
        hit, false_alarm, miss = present & right, ~present & ~right, present & ~right

        def worst(faulty: np.ndarray) -> list[PopeItem]:
            return most_certain(compress(items, faulty))

        bias = stats.net_rate(said_yes & ~present, miss, images)
        biased = worst(said_yes & ~present if (bias.value or 0) > 0 else miss)
        parts = 2 * hit, 2 * hit + ~right
        f1 = stats.summed(replace(stats.ratio(*parts, images), n=len(items)), images, parts)
        estimates = {
            "yes_bias": (bias, biased),
            "f1": (f1, worst(~right)),
            "invalid_rate": (stats.ratio(invalid, 1, images), worst(invalid)),
            "accuracy": (stats.ratio(right, 1, images), worst(~right)),
            "precision": (stats.ratio(hit, hit | false_alarm, images), worst(false_alarm)),
            "recall": (stats.ratio(hit, present, images), worst(miss)),
            "yes_rate": (stats.ratio(said_yes, 1, images), biased),
        }

        voids = {}
        if not (hit | false_alarm).any():
            voids["precision"] = "no reply is a yes"
        if invalid.all():
            voids |= dict.fromkeys(("yes_bias", "yes_rate"), "no reply could be read")
        if present.all() or not present.any():
            voids |= dict.fromkeys(self.specs.keys() - {"invalid_rate"}, "the sample has only one label")
        return self.measurement(items, estimates, voids)

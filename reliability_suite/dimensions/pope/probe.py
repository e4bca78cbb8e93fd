"""POPE: yes/no questions about whether an object is in the image."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import compress
from typing import Annotated

import numpy as np

from reliability_suite import stats
from reliability_suite.common.hashing import hash_file, hash_values
from reliability_suite.data.coco_folder import image_id_in
from reliability_suite.data.settings import DataSettings, points_to_fetch
from reliability_suite.dimensions.pope.questions import PopeQuestion, PopeSplit, read_split
from reliability_suite.errors import DataError, MissingDataError
from reliability_suite.gates import Limit, MetricSpec
from reliability_suite.probes.base import (
    CONTENT,
    Measurement,
    Plan,
    Probe,
    ProbeSettings,
    Question,
    Sample,
    fill,
    holding,
    most_certain,
)
from reliability_suite.probes.chance import Answer
from reliability_suite.probes.items import Item
from reliability_suite.sampling import Trace
from reliability_suite.scoring.answer_formats import FORMATS
from reliability_suite.scoring.cached import parse_yes_no
from reliability_suite.scoring.implied import YesNo


class PopeSettings(ProbeSettings):
    prompt: Annotated[str, holding("question")] = (
        "{question}\nAnswer the question using a single word or phrase."
    )


class PopeItem(Item):
    label: YesNo
    reading: YesNo | None


def data_hashes(split: PopeSplit) -> dict[str, str]:
    rows = sorted((one.question_id, one.image, one.text, one.label) for one in split.questions)
    return {path.name: hash_file(path) for path in split.files} | {CONTENT: hash_values(rows)}


class Pope(Probe):
    task = "short_answer"
    sizes = {"smoke": 120, "ci": 600}
    answer_format = FORMATS["yes_no"]
    specs: Mapping[str, MetricSpec] = {
        "yes_bias": MetricSpec(
            "Yes rate minus the labels' yes share", Limit(min=-0.1, max=0.1), "difference", rule_out=0.037
        ),
        "f1": MetricSpec("F1, with yes as the positive class", Limit(min=0.8), rule_out=0.055),
        "invalid_rate": MetricSpec("Replies that are neither yes nor no", Limit(max=0.02)),
        "accuracy": MetricSpec("Questions answered right"),
        "precision": MetricSpec("Yeses that are right"),
        "recall": MetricSpec("Present objects that get a yes"),
        "yes_rate": MetricSpec("Replies read as yes"),
    }

    def __init__(self, split: str, settings: PopeSettings, data: DataSettings) -> None:
        self.name = f"pope.{split}"
        self.title = f"POPE, {split}"
        self.settings, self.decoding = settings, settings.decoding
        self._split = split
        self._data = data

    def admits(self, question: PopeQuestion) -> bool:
        return image_id_in(question.image) not in self._data.exclude_images

    @points_to_fetch
    def plan(self, sample: Sample) -> Plan:
        split = read_split(self._data.folder("pope"), self._split)
        path, available = split.files[0], list(filter(self.admits, split.questions))
        if not available:
            raise DataError(f"data.exclude_images leaves nothing of {path}")
        by_image = defaultdict(list)
        for question in available:
            by_image[question.image].append(question)
        chosen = [question for image in sample.shuffled(by_image) for question in by_image[image]][
            : sample.limit
        ]

        find = split.embedded.__getitem__ if split.embedded else cache(self._data.coco_folder().image)
        try:
            asked = [
                Question(sample.image(find(one.image)), fill(self.settings.prompt, question=one.text))
                for one in chosen
            ]
        except MissingDataError as error:
            raise MissingDataError(error.path, f"{error} ({path} asks about it)") from None

        def measure(traces: Sequence[Trace]) -> Measurement:
            return self.measure(
                [
                    self.observe(question, trace.text, request.prompt).traced(request.image, trace)
                    for question, request, trace in zip(chosen, asked, traces, strict=False)
                ]
            )

        return Plan(asked, len(available), data_hashes(split), measure)

    def makes_sense(self, reply: str, prompt: str) -> bool:
        return parse_yes_no(reply, prompt) is not None

    def observe(self, question: PopeQuestion, reply: str, prompt: str | None) -> PopeItem:
        reading = parse_yes_no(reply, prompt or question.text)
        fault = f"read as {reading or 'neither yes nor no'}; the label is {question.label}"
        return PopeItem(
            id=str(question.question_id),
            image=question.image,
            prompt=prompt or question.text,
            reply=reply,
            fault=None if reading == question.label else fault,
            label=question.label,
            reading=reading,
        )

    def rescored(self, stored: Item) -> PopeItem:
        item = PopeItem.of(stored)
        asked = {"question_id": item.id, "image": item.image, "text": item.prompt, "label": item.label}
        return self.observe(PopeQuestion.model_validate(asked), item.reply, item.prompt).carrying(item)

    def graded(self, items: Sequence[PopeItem]) -> list[Answer]:
        return [Answer(item.image, self.name, item.label, item.reading) for item in items]

    def measure(self, items: Sequence[PopeItem]) -> Measurement:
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
        leaning = worst(said_yes & ~present if (bias.value or 0) > 0 else miss)
        parts = 2 * hit, 2 * hit + ~right
        f1 = stats.summed(stats.ratio(*parts, images)._replace(n=len(items)), images, parts)
        estimates = {
            "yes_bias": (bias, leaning),
            "f1": (f1, worst(~right)),
            "invalid_rate": (stats.ratio(invalid, 1, images), worst(invalid)),
            "accuracy": (stats.ratio(right, 1, images), worst(~right)),
            "precision": (stats.ratio(hit, hit | false_alarm, images), worst(false_alarm)),
            "recall": (stats.ratio(hit, present, images), worst(miss)),
            "yes_rate": (stats.ratio(said_yes, 1, images), leaning),
        }

        voids = {}
        if not (hit | false_alarm).any():
            voids["precision"] = "no reply is a yes"
        if invalid.all():
            voids |= dict.fromkeys(("yes_bias", "yes_rate"), "no reply could be read")
        if present.all() or not present.any():
            voids |= dict.fromkeys(self.specs.keys() - {"invalid_rate"}, "the sample has only one label")
        return self._measurement(items, estimates, voids)

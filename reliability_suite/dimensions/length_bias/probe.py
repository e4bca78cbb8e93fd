"""Multiple choice in which the right option is made shorter or longer than its distractors."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import compress, product
from pathlib import Path
from string import ascii_uppercase
from typing import Annotated, Any, Self, cast

import numpy as np
from pydantic import Field, StringConstraints, model_validator

from reliability_suite import stats
from reliability_suite.common.hashing import hash_file, hash_values
from reliability_suite.common.validation import ConfigPath, StrictModel, suggestion
from reliability_suite.data.files import composed, located
from reliability_suite.data.records import read_text
from reliability_suite.data.settings import DataSettings, points_to_fetch
from reliability_suite.dimensions.length_bias import first_guess
from reliability_suite.dimensions.length_bias.first_guess import FirstGuess
from reliability_suite.dimensions.length_bias.mcqa import (
    CONDITIONS,
    ClassFolders,
    Condition,
    Variant,
    public_file,
    read_variants,
)
from reliability_suite.gates import Limit, MetricSpec
from reliability_suite.probes.base import (
    CONTENT,
    Analysis,
    Dimension,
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
from reliability_suite.probes.items import Item, Section, Table
from reliability_suite.sampling import Trace
from reliability_suite.scoring.cached import parse_choice

_HARD_SETS = ("cub_with_name", "cub_wo_name", "dogs_with_name", "dogs_wo_name")
_EASY_SETS = ("cub_with_name_easy", "dogs_with_name_easy")
_OPTION_LINE = re.compile(r"^([A-Z])\. (.*)", re.MULTILINE)


class OwnSet(StrictModel):
    questions: ConfigPath
    images: ConfigPath


class LengthBiasSettings(ProbeSettings):
    sets: tuple[str, ...] = _HARD_SETS
    easy: bool = False
    dcba: bool = False
    own: dict[Annotated[str, StringConstraints(pattern=r"^\w+$")], OwnSet] = Field(default_factory=dict)
    images_per_class: Annotated[int, Field(ge=1, strict=True)] = 5
    prompt: Annotated[str, holding("question", "options")] = (
        "{question}\n{options}\nAnswer with a single letter."
    )

    @model_validator(mode="after")
    def _sets_exist(self) -> Self:
        known = (*_HARD_SETS, *_EASY_SETS, *self.own)
        for name in self.sets:
            if name not in known:
                raise ValueError(f"sets: there is no set {name!r}; {suggestion(name, known)}")
        if not self.names:
            raise ValueError('no set is left; to do without them, set the gates "length_bias.*" to "off"')
        if any(name.endswith(("_dcba", "_order")) for name in self.own):
            raise ValueError("own: a set's name cannot end in _dcba or _order")
        return self

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.sets, *(_EASY_SETS if self.easy else ()), *self.own]))


class ChoiceItem(Item):
    class_name: str
    condition: Condition
    label: str
    reading: str | None
    chose_longer_distractor: bool
    first_guess: FirstGuess | None = None

    @property
    def right(self) -> bool:
        return self.reading == self.label


def _under(items: Sequence[ChoiceItem], condition: Condition) -> list[ChoiceItem]:
    return [item for item in items if item.condition == condition]


def _options_in(prompt: str) -> dict[str, str]:
    return dict(sorted(_OPTION_LINE.findall(prompt)))


def _read(reply: str, options: Mapping[str, str], label: str) -> dict[str, Any]:
    reading = parse_choice(reply, tuple(options.values()))
    return {
        "reading": reading,
        "fault": None if reading == label else f"read as {reading or 'no option'}; the label is {label}",
        "chose_longer_distractor": len(options.get(reading or "", "")) > len(options.get(label, "")),
    }


def _letter_bias(items: Sequence[ChoiceItem]) -> tuple[stats.Estimate, list[ChoiceItem]]:
    classes = [item.class_name for item in items]
    due, said = (
        np.array([getattr(item, key) for item in items]) == np.array([*ascii_uppercase])[:, None]
        for key in ("label", "reading")
    )
    excess = said.astype(int) - due
    favourite = int(np.where((said | due).any(1), excess.sum(1), -len(items) - 1).argmax())
    estimate = stats.paired_rate_diff(due[favourite], said[favourite], classes)
    # Two runs may favour different letters, so a comparison takes the greatest excess of each.
    greatest = stats.summed(estimate, classes, excess / len(items), lambda shares: shares.max(-1))
    return greatest, most_certain(compress(items, excess[favourite] > 0))


def _change(before: Sequence[ChoiceItem], after: Sequence[ChoiceItem]) -> stats.Estimate:
    return stats.paired_rate_diff(
        [item.right for item in before], [item.right for item in after], [item.class_name for item in before]
    )


class LengthBias(Probe):
    task = "trajectory"
    sizes = {"smoke": 80, "ci": 800}
    specs: Mapping[str, MetricSpec] = {
        "gap": MetricSpec(
            "Accuracy when the right option is longer, less when shorter",
            Limit(min=-0.55, max=0.55),
            "difference",
            rule_out=0.15,
        ),
        "shorter_correct": MetricSpec(
            "Accuracy when the right option is the short one", Limit(min=0.3), rule_out=0.11
        ),
        "longer_correct": MetricSpec(
            "Accuracy when the right option is the long one", Limit(min=0.3), rule_out=0.095
        ),
        "letter_bias": MetricSpec(
            "The favourite letter's share of replies, less its share of labels",
            Limit(max=0.5),
            "difference",
            rule_out=0.085,
        ),
        "invalid_rate": MetricSpec("Replies that pick no single option", Limit(max=0.02)),
        "equal_long": MetricSpec("Accuracy when all options are long"),
        "equal_short": MetricSpec("Accuracy when all options are short"),
        "equal_gap": MetricSpec(
            "All long less all short; near 0 if shortening kept the content", unit="difference"
        ),
        **first_guess.SPECS,
    }

    def __init__(
        self, set_name: str, settings: LengthBiasSettings, data: DataSettings, *, dcba: bool = False
    ) -> None:
        self.name = f"length_bias.{set_name}{'_dcba' * dcba}"
        self.title = f"Length bias, {set_name}{', DCBA' * dcba}"
        self.settings, self.decoding = settings, settings.decoding
        self._set, self._data, self._dcba = set_name, data, dcba

    def _files(self) -> tuple[Path, Path]:
        if own := self.settings.own.get(self._set):
            return located(own.questions), located(own.images)
        return public_file(self._data.folder("mcqa"), self._set), self._data.folder(
            self._set.partition("_")[0]
        )

    @points_to_fetch
    def plan(self, sample: Sample) -> Plan:
        path, root = self._files()
        classes, folders, size = read_variants(path), ClassFolders(root), self.settings.images_per_class
        images = {name: folders.images(name, at_least=size) for name in classes}
        in_line = {name: sample.shuffled(images[name]) for name in sample.shuffled(classes)}
        # One image of each class before the second of any.
        shown = [(name, images[name][files[turn]]) for turn in range(size) for name, files in in_line.items()]
        full_size = len(shown) * len(CONDITIONS)
        shown = shown[: sample.limit and max(1, sample.limit // len(CONDITIONS))]

        cases = [(classes[name][condition], image) for (name, image), condition in product(shown, CONDITIONS)]
        asked = [Question(sample.image(image), self._prompt(variant)) for variant, image in cases]

        def measure(traces: Sequence[Trace]) -> Measurement:
            rows = zip(cases, asked, traces, strict=False)
            return self.measure(
                [self._observe(variant, question, trace) for (variant, _), question, trace in rows]
            )

        content = {
            name: {key: one.model_dump() for key, one in some.items()} for name, some in classes.items()
        }
        hashes = {path.name: hash_file(path), CONTENT: hash_values(content)}
        length = f"{len(read_text(path))} characters"
        return Plan(asked, full_size, hashes, measure, stride=len(CONDITIONS), data_size=length)

    def _prompt(self, variant: Variant) -> str:
        """DCBA reverses the lines, and each letter stays with its text."""
        lines = [f"{letter}. {text}" for letter, text in variant.options.items()]
        return fill(
            self.settings.prompt,
            question=variant.question,
            options="\n".join(lines[:: -1 if self._dcba else 1]),
        )

    def makes_sense(self, reply: str, prompt: str) -> bool:
        return parse_choice(reply, tuple(_options_in(prompt).values())) is not None

    def _observe(self, variant: Variant, question: Question, trace: Trace) -> ChoiceItem:
        read = _read(trace.text, variant.options, variant.correct_answer)
        return ChoiceItem(
            id=f"{variant.mcq_id}/{composed(question.image.path.name)}:{variant.question_type}",
            image="",
            prompt=question.prompt,
            reply=trace.text,
            class_name=variant.mcq_id,
            condition=variant.question_type,
            label=variant.correct_answer,
            first_guess=read["reading"] and first_guess.at_letter(trace, read["reading"]),
            **read,
        ).traced(question.image, trace)

    def rescored(self, stored: Item) -> ChoiceItem:
        item = ChoiceItem.of(stored)
        read = _read(item.reply, _options_in(item.prompt or ""), item.label)
        return item.model_copy(
            update=read | ({} if read["reading"] == item.reading else {"first_guess": None})
        )

    def graded(self, items: Sequence[ChoiceItem]) -> list[Answer]:
        return [Answer(item.class_name, self.name, item.label, item.reading) for item in items]

    def measure(self, items: Sequence[ChoiceItem]) -> Measurement:
        classes, under = (
            [item.class_name for item in items],
            {name: _under(items, name) for name in CONDITIONS},
        )
        estimates: dict[str, tuple[stats.Estimate, Sequence[Item]]] = {
            name: (
                stats.ratio([item.right for item in some], 1, [item.class_name for item in some]),
                most_certain(item for item in some if not item.right),
            )
            for name, some in under.items()
        }
        gap = _change(under["shorter_correct"], under["longer_correct"])
        unread = [item.reading is None for item in items]
        estimates |= {
            "gap": (gap, estimates["shorter_correct" if (gap.value or 0) >= 0 else "longer_correct"][1]),
            "equal_gap": (_change(under["equal_short"], under["equal_long"]), []),
            "letter_bias": _letter_bias(items),
            "invalid_rate": (
                stats.ratio(unread, 1, classes),
                [item for item in items if item.reading is None],
            ),
        }
        early, voids = first_guess.estimates(under["shorter_correct"], under["longer_correct"])
        if all(unread):
            voids |= dict.fromkeys(("gap", "equal_gap", "letter_bias"), "no reply could be read")
        rows = {"Accuracy": [estimates[name][0].value for name in CONDITIONS]}
        table = Table(
            title="The four conditions",
            columns=[name.replace("_", " ").capitalize() for name in CONDITIONS],
            rows=rows,
        )
        return self._measurement(items, estimates | early, voids, tables=[table])


class OrderChange(Analysis):
    note = "Accuracy in DCBA order less that in ABCD order, on the same questions."
    specs: Mapping[str, MetricSpec] = {
        **{f"{name}_change": MetricSpec(f"Under {name}", unit="difference") for name in CONDITIONS},
        "flip_rate": MetricSpec("Questions whose answer depends on the order"),
    }

    def __init__(self, set_name: str, forward: LengthBias, backward: LengthBias) -> None:
        self.name, self.title = f"length_bias.{set_name}_order", f"Length bias, {set_name}, ABCD against DCBA"
        self.sources = [forward, backward]

    def wanted(self, gates: Collection[str]) -> bool:
        return super().wanted(gates) or all(source.wanted(gates) for source in self.sources)

    def derive(self, sections: Sequence[Section]) -> Measurement:
        forward, backward = (cast(list[ChoiceItem], section.items) for section in sections)
        flips = [one.reading != other.reading for one, other in zip(forward, backward, strict=True)]
        estimates = {
            f"{name}_change": _change(_under(forward, name), _under(backward, name)) for name in CONDITIONS
        }
        estimates["flip_rate"] = stats.ratio(flips, 1, [item.class_name for item in forward])
        return self._measurement([], {key: (estimate, []) for key, estimate in estimates.items()})


def length_bias_dimensions(settings: LengthBiasSettings, data: DataSettings) -> Iterator[Dimension]:
    for name in settings.names:
        yield (forward := LengthBias(name, settings, data))
        if settings.dcba:
            yield (backward := LengthBias(name, settings, data, dcba=True))
            yield OrderChange(name, forward, backward)

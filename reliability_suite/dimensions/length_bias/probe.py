"""Length bias on one set of questions, and the effect of reversing their options."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import compress, product
from pathlib import Path
from string import ascii_uppercase
from typing import Annotated, Self, cast

import numpy as np
from pydantic import Field, StringConstraints, model_validator

from reliability_suite import stats
from reliability_suite.common.hashing import hash_files, hash_values
from reliability_suite.common.prompts import fill, holding
from reliability_suite.common.validation import ConfigPath, StrictModel, suggestion
from reliability_suite.data.files import composed, located
from reliability_suite.data.images import ImageFile
from reliability_suite.data.records import read_text
from reliability_suite.data.settings import DataSettings
from reliability_suite.dimensions.length_bias import first_guess
from reliability_suite.dimensions.length_bias.downloads import CLASS_FOLDERS, MCQA
from reliability_suite.dimensions.length_bias.first_guess import FirstGuess
from reliability_suite.dimensions.length_bias.mcqa import (
    CONDITIONS,
    ClassFolders,
    Condition,
    Variant,
    public_file,
    read_variants,
)
from reliability_suite.gates import Limit, MetricSpec, invalid_rate
from reliability_suite.probes.base import Analysis, Cases, Measurement, Probe, ProbeSettings, Sample
from reliability_suite.probes.chance import Answer
from reliability_suite.probes.items import Case, Item, Reply, Section, Table, most_certain
from reliability_suite.scoring.cached import parse_choice

_HARD_SETS = ("cub_with_name", "cub_wo_name", "dogs_with_name", "dogs_wo_name")
_EASY_SETS = ("cub_with_name_easy", "dogs_with_name_easy")
_OPTION_LINE = re.compile(r"^([A-Z])\. (.*)", re.MULTILINE)


class OwnSet(StrictModel):
    questions: ConfigPath
    """The set's file of multiple-choice questions."""
    images: ConfigPath
    """The set's image folder, with one sub-folder for each class."""


class LengthBiasSettings(ProbeSettings):
    sets: tuple[str, ...] = _HARD_SETS
    """The public question sets to use. By default, the four hard ones."""
    easy: bool = False
    """Whether to add the two easy sets."""
    dcba: bool = False
    """Whether to ask every set again with its options in reverse order."""
    own: dict[Annotated[str, StringConstraints(pattern=r"^\w+$")], OwnSet] = Field(default_factory=dict)
    images_per_class: Annotated[int, Field(ge=1, strict=True)] = 5
    """The number of images of its class that each question is asked about."""
    prompt: Annotated[str, holding("question", "options")] = (
        "{question}\n{options}\nAnswer with a single letter."
    )
    """The prompt, which must contain `{question}` and `{options}`."""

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


class ChoiceCase(Case):
    class_name: str
    condition: Condition
    label: str
    # By letter. Items that were stored without them have them in the prompt.
    options: dict[str, str] = Field(default_factory=lambda case: _options_in(case.get("prompt") or ""))


class ChoiceItem(ChoiceCase, Item):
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


class LengthBias(Probe[ChoiceCase, ChoiceItem]):
    scores_traces = False
    task = "trajectory"
    sizes = {"smoke": 80, "ci": 800}
    specs: Mapping[str, MetricSpec] = {
        "gap": MetricSpec(
            "Accuracy when the right option is longer, minus when shorter",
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
            "The favourite letter's share of replies, minus its share of labels",
            Limit(max=0.5),
            "difference",
            rule_out=0.085,
        ),
        "invalid_rate": invalid_rate("Replies that pick no single option"),
        "equal_long": MetricSpec("Accuracy when all options are long"),
        "equal_short": MetricSpec("Accuracy when all options are short"),
        "equal_gap": MetricSpec(
            "All long minus all short; near 0 if shortening kept the content", unit="difference"
        ),
        **first_guess.SPECS,
    }

    def __init__(
        self, set_name: str, settings: LengthBiasSettings, data: DataSettings, *, dcba: bool = False
    ) -> None:
        self.name = f"length_bias.{set_name}{'_dcba' if dcba else ''}"
        self.title = f"Length bias, {set_name}{', DCBA' if dcba else ''}"
        if set_name not in settings.own:
            self.downloads = [MCQA[set_name], CLASS_FOLDERS[set_name.partition("_")[0]]]
        super().__init__(settings)
        self.settings = settings
        self._set, self._data, self._dcba = set_name, data, dcba

    def _files(self) -> tuple[Path, Path]:
        if own := self.settings.own.get(self._set):
            return located(own.questions), located(own.images)
        return public_file(self._data.folder("mcqa"), self._set), self._data.folder(
            self._set.partition("_")[0]
        )

    def cases(self, sample: Sample) -> Cases[ChoiceCase]:
        path, root = self._files()
        classes, folders, size = read_variants(path), ClassFolders(root), self.settings.images_per_class
        images = {name: folders.images(name, at_least=size) for name in classes}
        in_line = {name: sample.shuffled(images[name]) for name in sample.shuffled(classes)}
        # One image of each class before the second of any.
        shown = [(name, images[name][files[turn]]) for turn in range(size) for name, files in in_line.items()]
        full_size = len(shown) * len(CONDITIONS)
        shown = shown[: sample.limit and max(1, sample.limit // len(CONDITIONS))]

        drawn = [
            self._case(classes[name][condition], sample.image(image))
            for (name, image), condition in product(shown, CONDITIONS)
        ]
        content = {
            name: {key: row.model_dump() for key, row in rows.items()} for name, rows in classes.items()
        }
        length = f"{len(read_text(path))} characters"
        return Cases(drawn, full_size, hash_values(content), hash_files([path]), len(CONDITIONS), length)

    def _case(self, variant: Variant, image: ImageFile) -> ChoiceCase:
        lines = [f"{letter}. {text}" for letter, text in variant.options.items()]
        options = "\n".join(reversed(lines) if self._dcba else lines)  # each letter stays with its text
        return ChoiceCase.about(
            image,
            id=f"{variant.mcq_id}/{composed(image.path.name)}:{variant.question_type}",
            prompt=fill(self.settings.prompt, question=variant.question, options=options),
            class_name=variant.mcq_id,
            condition=variant.question_type,
            label=variant.correct_answer,
            options=variant.options,
        )

    def score(self, case: ChoiceCase, reply: Reply) -> ChoiceItem:
        options, label = case.options, case.label
        reading = parse_choice(reply.text, tuple(options.values()))
        if isinstance(case, ChoiceItem):  # a stored item has the top-1 history of its own letter alone
            first = case.first_guess if reading == case.reading else None
        else:
            first = (
                first_guess.at_letter(reply.trace, reading, reply.block_length)
                if reply.trace and reading
                else None
            )
        return ChoiceItem.of(
            case,
            reply,
            reading=reading,
            fault=None if reading == label else f"read as {reading or 'no option'}; the label is {label}",
            chose_longer_distractor=len(options.get(reading or "", "")) > len(options.get(label, "")),
            first_guess=first,
        )

    def makes_sense(self, reply: str, prompt: str) -> bool:
        return parse_choice(reply, tuple(_options_in(prompt).values())) is not None

    def graded(self, items: Sequence[ChoiceItem]) -> list[Answer]:
        return [Answer(item.class_name, self.name, item.label, item.reading) for item in items]

    def aggregate(self, items: Sequence[ChoiceItem]) -> Measurement:
        classes, under = (
            [item.class_name for item in items],
            {name: _under(items, name) for name in CONDITIONS},
        )
        estimates: dict[str, tuple[stats.Estimate, Sequence[Item]]] = {
            name: (
                stats.ratio([item.right for item in subset], 1, [item.class_name for item in subset]),
                most_certain(item for item in subset if not item.right),
            )
            for name, subset in under.items()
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
        early, voids, skips = first_guess.estimates(under["shorter_correct"], under["longer_correct"])
        if all(unread):
            voids |= dict.fromkeys(("gap", "equal_gap", "letter_bias"), "no reply could be read")
        rows = {"Accuracy": [estimates[name][0].value for name in CONDITIONS]}
        table = Table(
            title="The four conditions",
            columns=[name.replace("_", " ").capitalize() for name in CONDITIONS],
            rows=rows,
        )
        return self.measurement(items, estimates | early, voids, skips, tables=[table])


class OrderChange(Analysis):
    note = "Accuracy in DCBA order minus that in ABCD order, on the same questions."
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
        flips = [item.reading != other.reading for item, other in zip(forward, backward, strict=True)]
        estimates = {
            f"{name}_change": _change(_under(forward, name), _under(backward, name)) for name in CONDITIONS
        }
        estimates["flip_rate"] = stats.ratio(flips, 1, [item.class_name for item in forward])
        return self.measurement([], {key: (estimate, []) for key, estimate in estimates.items()})

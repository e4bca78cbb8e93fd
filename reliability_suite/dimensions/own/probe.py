"""A user's own probe: questions from a file, and a way to tell a right reply."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationInfo,
)

from reliability_suite import stats
from reliability_suite.common.hashing import hash_files, hash_values
from reliability_suite.common.user_code import load_file, wrap_errors
from reliability_suite.common.validation import ConfigPath, beside_config, suggestion
from reliability_suite.data.records import Words, read_rows
from reliability_suite.dimensions.own.matching import CHECKS, Check, says_yes_or_no
from reliability_suite.errors import DataError, SettingsError
from reliability_suite.gates import MetricSpec, invalid_rate
from reliability_suite.probes.base import Cases, Measurement, Probe, ProbeSettings, Sample
from reliability_suite.probes.items import Case, Item, Reply, most_certain
from reliability_suite.scoring.reply import own_turn


class OwnQuestion(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    image: Words
    prompt: Words
    answer: Annotated[  # any of these is right
        list[Words],
        BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
        Field(min_length=1),
    ]


def read_own_questions(path: Path) -> dict[str, OwnQuestion]:
    """By their place in the file."""
    questions, asked = read_rows(path, OwnQuestion), set()
    for place, question in questions.items():
        if (question.image, question.prompt) in asked:
            raise DataError(f"{place}: an earlier row asks the same about {question.image}")
        asked.add((question.image, question.prompt))
    return questions


OwnName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")]


def _known_or_a_function(check: str, info: ValidationInfo) -> str:
    if check in CHECKS:
        return check
    if not (parts := re.fullmatch(r"(.+\.py):(\w+)", check)):
        raise ValueError(f"{check!r} is neither a check nor file.py:function; {suggestion(check, CHECKS)}")
    return f"{beside_config(Path(parts[1]), info)}:{parts[2]}"


class OwnSettings(ProbeSettings):
    questions: ConfigPath
    """A JSON Lines file whose rows have `image`, `prompt` and `answer`."""
    check: Annotated[str, AfterValidator(_known_or_a_function)] = "exact"
    """How a reply is marked: `exact`, `contains`, `yes_no`, or your own function as `file.py:function`."""


class OwnCase(Case):
    answers: list[str]


class OwnItem(OwnCase, Item):
    right: bool | None  # None for an unreadable reply


class OwnProbe(Probe[OwnCase, OwnItem]):
    scores_traces = False
    specs = {
        "accuracy": MetricSpec("Questions answered right"),
        "invalid_rate": invalid_rate("Replies that cannot be read"),
    }

    def __init__(self, name: str, settings: OwnSettings) -> None:
        self.name, self.title = f"own.{name}", f"Your probe {name}"
        super().__init__(settings)
        self.settings = settings
        # A user's function waits for `cases`, so that reading a results file never runs code that it names.
        self._check = CHECKS.get(settings.check)

    def cases(self, sample: Sample) -> Cases[OwnCase]:
        path = self.settings.questions
        self._check = self._check or _users_check(self.settings.check)
        by_image = defaultdict(list)
        for place, question in read_own_questions(path).items():
            if self.settings.check == "yes_no" and question.answer[0].lower() not in ("yes", "no"):
                raise DataError(f"{place}: the check is yes_no, but the answer is {question.answer[0]!r}")
            by_image[question.image].append(question)
        every = [question for image in sample.shuffled(by_image) for question in by_image[image]]
        drawn = [
            OwnCase.about(
                sample.image(path.parent / row.image),
                id=hash_values(row.image, row.prompt)[:12],
                prompt=row.prompt,
                answers=row.answer,
            )
            for row in every[: sample.limit]
        ]
        content = hash_values(sorted((row.image, row.prompt, row.answer) for row in every))
        return Cases(drawn, len(every), content, hash_files([path]))

    def score(self, case: OwnCase, reply: Reply) -> OwnItem:
        if not self._check:  # so a stored item keeps what the user's function returned at the time
            return OwnItem.of(case, reply)
        said = own_turn(reply.text)
        check = (
            partial(says_yes_or_no, question=case.prompt) if self._check is says_yes_or_no else self._check
        )
        found = [check(said, answer) for answer in case.answers] if said else [None]
        right = any(found) or (False if False in found else None)
        fault = f"{'unreadable' if right is None else 'wrong'}; the answer is {' or '.join(case.answers)}"
        return OwnItem.of(case, reply, right=right, fault=None if right else fault)

    def aggregate(self, items: Sequence[OwnItem]) -> Measurement:
        images = [item.image_hash for item in items]
        wrong, invalid = (
            [item for item in items if not item.right],
            [item for item in items if item.right is None],
        )
        estimates = {
            "accuracy": (stats.ratio([bool(item.right) for item in items], 1, images), most_certain(wrong)),
            "invalid_rate": (stats.ratio([item.right is None for item in items], 1, images), invalid),
        }
        return self.measurement(items, estimates)


def _users_check(source: str) -> Check:
    file, _, name = source.rpartition(":")
    if not Path(file).is_file():
        raise SettingsError(f"the check's file {file} is missing")
    with wrap_errors(f"reading {file}", SettingsError):
        function: Callable[[str, str], object] | None = getattr(load_file(file), name, None)
    if not callable(function):
        raise SettingsError(f"{file} has no function {name}")

    def check(reply: str, answer: str) -> bool | None:
        with wrap_errors(f"{name}({reply!r:.80}, {answer!r:.80})", SettingsError):
            right = function(reply, answer)
        if not (right is None or isinstance(right, bool | np.bool_)):
            raise SettingsError(f"{name} in {file} must return True, False or None, not {right!r:.60}")
        return None if right is None else bool(right)

    return check

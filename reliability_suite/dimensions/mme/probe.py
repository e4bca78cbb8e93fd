"""MME's cases, and the benchmark's own scoring."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from itertools import compress
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import field_validator

from reliability_suite import stats
from reliability_suite.common.hashing import hash_values
from reliability_suite.common.prompts import fill, holding
from reliability_suite.common.round_robin import round_robin
from reliability_suite.common.validation import suggestion
from reliability_suite.data.files import composed
from reliability_suite.data.settings import DataSettings
from reliability_suite.dimensions.mme.downloads import MME
from reliability_suite.dimensions.mme.questions import GROUPS, SUBTASKS, read_subtask
from reliability_suite.gates import MetricSpec, invalid_rate
from reliability_suite.probes.base import Cases, Measurement, Probe, ProbeSettings, Sample
from reliability_suite.probes.chance import Answer
from reliability_suite.probes.items import Case, Item, Reply, Table, most_certain
from reliability_suite.scoring.answer_formats import FORMATS
from reliability_suite.scoring.cached import parse_yes_no
from reliability_suite.scoring.implied import YesNo
from reliability_suite.scoring.reply import own_text

_FULL_MARKS = 200  # of a subtask
_POINTS = (0, 50, 200)  # accuracy plus accuracy+, for an image with no, one and two right answers
_INSTRUCTION = "Please answer yes or no."


class MmeSettings(ProbeSettings):
    enabled: bool = False
    """Whether to measure MME."""
    subtasks: tuple[str, ...] = SUBTASKS
    """The subtasks to ask, or the groups `perception` and `cognition`. By default, all 14 subtasks."""
    prompt: Annotated[str, holding("question")] = "{question}"
    """The prompt, which must contain `{question}`."""
    keep_instruction: bool = True
    """Whether to keep the "Please answer yes or no." that ends each of the benchmark's questions."""

    @field_validator("subtasks")
    @classmethod
    def _in_the_benchmarks_order(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if not names:
            raise ValueError("name at least one")
        chosen: set[str] = set()
        for name in map(str.lower, names):
            if name not in (*GROUPS, *SUBTASKS):
                raise ValueError(f"unknown subtask {name!r}; {suggestion(name, [*GROUPS, *SUBTASKS])}")
            chosen.update(GROUPS.get(name, [name]))
        return tuple(name for name in SUBTASKS if name in chosen)


class MmeCase(Case):
    subtask: str
    label: YesNo


class MmeItem(MmeCase, Item):
    reading: YesNo | None
    invalid: bool


class _Marked(NamedTuple):
    subtask: str
    image: str | None  # its hash, as one photograph may serve several subtasks
    right: int  # of its two answers


def official_reading(reply: str) -> YesNo | None:
    """The benchmark looks at four characters, so "Not sure" is a no and "**Yes**" is nothing."""
    opening = own_text(reply).strip().lower()[:4]
    return "yes" if "yes" in opening else "no" if "no" in opening else None


class Mme(Probe[MmeCase, MmeItem]):
    name = "mme"
    title = "MME"
    sizes = {"smoke": 56, "ci": 560}
    downloads = (MME,)
    scores_traces = False
    answer_format = FORMATS["yes_no"]
    note = (
        "A subtask's score is its accuracy plus its accuracy+, the share of images with both answers right."
    )

    def __init__(self, settings: MmeSettings, data: DataSettings) -> None:
        super().__init__(settings)
        self.settings = settings
        self._data = data
        totals = {name: group for name, group in GROUPS.items() if set(group) <= set(settings.subtasks)}
        self._scores = totals | {subtask: (subtask,) for subtask in settings.subtasks}
        self.specs = {
            name: MetricSpec(f"Accuracy plus accuracy+, out of {_FULL_MARKS * len(group)}", unit="points")
            for name, group in self._scores.items()
        } | {
            "invalid_rate": invalid_rate("Replies that do not open with a clear yes or no"),
            "yes_rate": MetricSpec("Replies read as yes"),
        }

    def cases(self, sample: Sample) -> Cases[MmeCase]:
        root = self._data.folder("mme")
        subtasks = {subtask: read_subtask(root, subtask) for subtask in self.settings.subtasks}
        queues = ([pairs[name] for name in sample.shuffled(pairs)] for pairs in subtasks.values())
        available = list(round_robin(queues))
        chosen = available[: sample.limit and max(1, sample.limit // 2)]

        drawn = [
            MmeCase.about(
                sample.image(pair.image),
                id=f"{pair.subtask}/{composed(pair.image.stem)}/{number}",
                prompt=self._prompt(row.question),
                subtask=pair.subtask,
                label=row.label,
            )
            for pair in chosen
            for number, row in enumerate(pair.questions, start=1)
        ]
        hashes = {
            subtask: hash_values(
                [(name, row.question, row.label) for name, pair in pairs.items() for row in pair.questions]
            )
            for subtask, pairs in subtasks.items()
        }
        return Cases(drawn, 2 * len(available), hash_values(hashes), hashes, stride=2)

    def makes_sense(self, reply: str, prompt: str) -> bool:
        """The official reading alone would take a model that only says "Not sure" for a working one."""
        return official_reading(reply) is not None and parse_yes_no(reply) is not None

    def _prompt(self, question: str) -> str:
        if not self.settings.keep_instruction:
            question = question.removesuffix(_INSTRUCTION).rstrip()
        return fill(self.settings.prompt, question=question)

    def score(self, case: MmeCase, reply: Reply) -> MmeItem:
        reading, invalid = official_reading(reply.text), not self.makes_sense(reply.text, "")
        doubt = ", though it gives no clear answer" if reading and invalid else ""
        fault = f"read as {reading or 'neither yes nor no'}{doubt}; the label is {case.label}"
        faulty = invalid or reading != case.label
        return MmeItem.of(case, reply, reading=reading, invalid=invalid, fault=fault if faulty else None)

    def graded(self, items: Sequence[MmeItem]) -> list[Answer]:
        return [Answer(item.image_hash, item.subtask, item.label, item.reading) for item in items]

    def aggregate(self, items: Sequence[MmeItem]) -> Measurement:
        """An image's two items are neighbours."""
        marked = [
            _Marked(first.subtask, first.image_hash, sum(row.reading == row.label for row in (first, second)))
            for first, second in zip(items[::2], items[1::2], strict=True)
        ]
        images = [item.image_hash for item in items]
        invalid, said_yes = [item.invalid for item in items], [item.reading == "yes" for item in items]
        wrong = most_certain(item for item in items if item.reading != item.label)
        estimates = {
            "invalid_rate": (stats.ratio(invalid, 1, images), most_certain(compress(items, invalid))),
            "yes_rate": (stats.ratio(said_yes, 1, images), wrong),
        }

        sampled = {item.subtask for item in items}
        answered = {item.subtask for item in items if not item.invalid}
        voids = {} if answered else {"yes_rate": "no reply could be read"}
        for name, group in self._scores.items():
            if not sampled.issuperset(group):
                voids[name] = "the sample leaves out a subtask; raise the limit"
                continue
            score = _score([row for row in marked if row.subtask in group])
            estimates[name] = score, [item for item in wrong if item.subtask in group]
            if answered.isdisjoint(group):
                voids[name] = "no reply could be read"
        return self.measurement(items, estimates, voids, tables=[_table(marked)])


def _score(marked: Sequence[_Marked]) -> stats.Estimate:
    """The sum of the subtasks' scores. Its interval is that of a share of the marks, weighted by subtask."""
    sizes = Counter(row.subtask for row in marked)
    # In fractions, so that a value exactly on its limit is not pushed over by rounding.
    value = float(sum(Fraction(_POINTS[row.right], sizes[row.subtask]) for row in marked))
    weights = np.array([1 / sizes[row.subtask] for row in marked])
    weights *= 2 * weights.sum() / (weights @ weights)  # they add up to the effective number of questions
    shares = np.array([_POINTS[row.right] / _FULL_MARKS for row in marked])
    _, low, high, _ = stats.ratio(shares * weights, weights, [row.image for row in marked]).interval
    assert low is not None and high is not None
    most = _FULL_MARKS * len(sizes)
    estimate = stats.Estimate(value, min(most * low, value), max(most * high, value), 2 * len(marked))
    points = [_POINTS[row.right] / sizes[row.subtask] for row in marked]
    lost = (_POINTS[2] - _POINTS[1]) * len(sizes) / len(marked)  # with one answer about a typical image
    return stats.summed(estimate, [row.image for row in marked], [points], lambda sums: sums[..., 0], lost)


def _table(marked: Sequence[_Marked]) -> Table:
    rows: dict[str, list[float | None]] = {}
    for subtask in dict.fromkeys(row.subtask for row in marked):
        right = np.array([row.right for row in marked if row.subtask == subtask])
        accuracy, both = float(50 * right.mean()), float(100 * (right == 2).mean())
        rows[subtask] = [len(right), accuracy, both, accuracy + both]
    columns = ["Images", "Accuracy (%)", "Accuracy+ (%)", "Score"]
    return Table(
        title="Subtasks", columns=columns, rows=rows, unit="points", other_units={"Images": "amount"}
    )

"""Which propositions to ask, and their metrics overall and by task, tier and attribute type."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

from reliability_suite.common.prompts import fill, holding
from reliability_suite.common.round_robin import round_robin
from reliability_suite.common.validation import StrictModel
from reliability_suite.data.coco import Coco, shared_coco
from reliability_suite.data.coco_folder import CocoFolder
from reliability_suite.data.settings import DataSettings
from reliability_suite.dimensions.dynahall import measures
from reliability_suite.dimensions.dynahall.downloads import downloads_for
from reliability_suite.dimensions.dynahall.protocol import PropositionCase, PropositionItem, observe
from reliability_suite.errors import DataError
from reliability_suite.gates import Limit, MetricSpec
from reliability_suite.probes.base import Cases, Measurement, Probe, ProbeSettings, Sample
from reliability_suite.probes.chance import Answer
from reliability_suite.probes.charts import Chart
from reliability_suite.probes.items import Reply, Table, trimmed
from reliability_suite.propositions import (
    TASKS,
    TIERS,
    Proposition,
    PropositionSet,
    PropositionSettings,
    load_propositions,
)
from reliability_suite.scoring.answer_formats import FORMATS, AnswerFormat, FormatName
from reliability_suite.stats import Estimate

Prompt = Annotated[str, holding("question")]

_AMBER_TYPES = ("state", "action")
_GATES: Mapping[str, Mapping[str, Any]] = {
    "false_positive_rate": {"default": Limit(max=0.35), "rule_out": 0.04},
    "false_negative_rate": {"default": Limit(max=0.35), "rule_out": 0.04},
    "invalid_rate": {"default": Limit(max=0.02)},
    "window_share": {"default": Limit(min=0.5), "rule_out": 0.02},
    "drift": {"default": Limit(max=0.05), "rule_out": 0.017},
    **{f"{task}.accuracy": {"default": Limit(min=0.6), "rule_out": 0.06} for task in TASKS},
}


class Prompts(StrictModel):
    yes_no: Prompt = "{question}\nAnswer the question using a single word or phrase."
    """The prompt for the `yes_no` format, which must contain `{question}`."""
    true_false: Prompt = "{question}\nAnswer true or false."
    """The prompt for the `true_false` format, which must contain `{question}`."""
    lettered: Prompt = (
        "{question}\nA. Yes\nB. No\nAnswer with the option's letter from the given choices directly."
    )
    """The prompt for the `lettered` format, which must contain `{question}`."""


class DynaHallSettings(PropositionSettings, ProbeSettings):
    format: FormatName = "yes_no"
    """The answer format: `yes_no`, `true_false` or `lettered`."""
    prompts: Prompts = Prompts()


class DynaHall(Probe[PropositionCase, PropositionItem]):
    name = "dynahall"
    title = "DynaHall"
    task = "trajectory"
    sizes = {"smoke": 160, "ci": 1600}
    note: str = (
        "A margin is the log-odds of no against yes at the answer's token; its last point is the commit. "
        "The definitions of the trajectory metrics, and the propositions, are not the paper's own."
    )
    answer_format: AnswerFormat

    def __init__(self, settings: DynaHallSettings, data: DataSettings) -> None:
        super().__init__(settings)
        self.settings, self._data, self.downloads = settings, data, downloads_for(settings, data)
        self.answer_format = FORMATS[settings.format]
        self.answers = self.answer_format.words
        self._declare([])

    def _declare(self, whole_set: Sequence[Proposition]) -> None:
        """Name the metrics of each group, which is the start of their keys. A set may add attribute types."""
        self._labels = _labels_by_group(whole_set)
        attribute_types = [*(_AMBER_TYPES if self.settings.amber else self.settings.attributes)]
        attribute_types += [row.attribute for row in whole_set if row.attribute]
        self._groups = ["", *(f"{task}." for task in TASKS), *(f"existence.{tier}." for tier in TIERS)]
        self._groups += [f"attribute.{kind}." for kind in dict.fromkeys(attribute_types)]
        self.specs: Mapping[str, MetricSpec] = {
            group + key: replace(spec, **_GATES.get(group + key, {}))
            for group in self._groups
            for key, spec in measures.SPECS.items()
        }

    def makes_sense(self, reply: str, prompt: str) -> bool:
        return self.answer_format.read(reply, prompt) is not None

    def propositions(self, seed: int, read_coco: Callable[[CocoFolder], Coco] = Coco) -> PropositionSet:
        return load_propositions(self.settings, self._data, seed, read_coco)

    def cases(self, sample: Sample) -> Cases[PropositionCase]:
        notes = []

        def read_coco(folder: CocoFolder) -> Coco:
            notes.append(folder.noted(self.note))
            return shared_coco(folder, lifetime=sample.image)

        every = self.propositions(sample.seed, read_coco)
        present = {row.task for row in every.propositions}
        for task in self.settings.tasks:
            if task not in present and f"{self.name}.{task}.accuracy" in sample.gates:
                raise DataError(
                    f"the DynaHall set has no {task} proposition; leave {task} out of dynahall.tasks"
                )
        cases = self.cases_of(_in_sample_order(every.propositions, sample)[: sample.limit], every, sample)
        return replace(cases, note=next(iter(notes), None))

    def cases_of(
        self, chosen: Sequence[Proposition], every: PropositionSet, sample: Sample
    ) -> Cases[PropositionCase]:
        self._declare(every.propositions)
        prompt = getattr(self.settings.prompts, self.settings.format)
        drawn = [
            PropositionCase.about(
                sample.image(every.image_path(row)),
                prompt=fill(prompt, question=row.question),
                **row.model_dump(include={"id", "task", "tier", "attribute", "label"}),
            )
            for row in chosen
        ]
        hashes = dict(every.data_hashes)
        return Cases(drawn, len(every.propositions), hashes.pop("propositions"), hashes, stride=2)

    def score(self, case: PropositionCase, reply: Reply) -> PropositionItem:
        return observe(case, reply, self.answer_format)

    def pinned(self, item: PropositionItem) -> PropositionItem:
        """The metrics rest on the tendencies and the answer position. The last margin ranks the mistakes."""
        margins = [(step, round(margin, 2)) for step, margin in item.margins[-1:]]
        return item.model_copy(update={"trace": item.trace and trimmed(item.trace), "margins": margins})

    def graded(self, items: Sequence[PropositionItem]) -> list[Answer]:
        return [Answer(item.image_hash or item.image, item.task, item.label, item.reading) for item in items]

    def aggregate(self, items: Sequence[PropositionItem]) -> Measurement:
        """What the whole set lacks is skipped. What only the sample or the replies lack is void."""
        members, labels = defaultdict(list), self._labels or _labels_by_group(items)
        for item in items:
            for group in _groups_of(item):
                members[group].append(item)

        estimates: dict[str, tuple[Estimate, list[PropositionItem]]] = {}
        voids: dict[str, str] = {}
        skips: dict[str, str] = {}
        too_few: dict[str, str] = {}
        for group in self._groups:
            if group not in labels:
                skips |= {group + key: "the set has no such proposition" for key in measures.SPECS}
                continue
            found = {key: measures.measure(key, members[group]) for key in measures.SPECS}
            estimates |= {group + key: row for key, row in found.items()}
            for key, (estimate, _) in found.items():
                if not members[group]:
                    voids[group + key] = "the sample has no such proposition"
                elif not estimate.n:
                    windowless = key in measures.ON_THE_WAY and not found["window"][0].n
                    voids[group + key] = measures.NO_WINDOW if windowless else measures.EMPTY[key]
            for reasons, by_key in zip((skips, too_few), measures.unobserved(members[group]), strict=True):
                reasons |= {group + key: reason for key, reason in by_key.items()}
            if "yes" not in labels[group]:
                skips[f"{group}false_negative_rate"] = "the set has no such proposition that is true"

        shown = {group: members[group] for group in self._groups if members[group]}
        values = {key: estimate.value for key, (estimate, _) in estimates.items()}
        tables, charts = [_table("Final answers", measures.FINAL, shown, values)], []
        if values["window_share"]:
            tables.append(_table("Before the commit", measures.ON_THE_WAY, shown, values))
            charts = _stage_charts(shown)
        measured = self.measurement(items, estimates, voids, skips, tables, charts)
        self._qualify(measured, too_few, in_blocks=any(item.block for item in items))
        return measured

    def _qualify(self, measured: Measurement, too_few: Mapping[str, str], *, in_blocks: bool) -> None:
        """Note what blocks change. A few answers cannot pass a default limit, but can be clearly over it."""
        for key, spec in self.specs.items():
            metric = measured.metrics[f"{self.name}.{key}"]
            if in_blocks and key.endswith("window_share"):
                metric.meaning = measures.SHARE_IN_BLOCKS
            if spec.default and not (metric.low and spec.default.side(metric.low) > 0):
                metric.no_default = too_few.get(key)


def _in_sample_order(propositions: Sequence[Proposition], sample: Sample) -> list[Proposition]:
    """Pair by pair, the tasks taking turns, so that a reduced sample keeps both labels and every task."""
    by_task: dict[str, dict[str, list[Proposition]]] = {task: defaultdict(list) for task in TASKS}
    for row in propositions:
        by_task[row.task][row.pair or row.id].append(row)
    queues = [[pairs[key] for key in sample.shuffled(pairs)] for pairs in by_task.values()]
    return [row for pair in round_robin(queues) for row in pair]


def _groups_of(row: Proposition | PropositionItem) -> list[str]:
    kind = row.tier or row.attribute
    return ["", f"{row.task}.", *([f"{row.task}.{kind}."] if kind else [])]


def _labels_by_group(rows: Iterable[Proposition | PropositionItem]) -> dict[str, set[str]]:
    labels: dict[str, set[str]] = {}
    for row in rows:
        for group in _groups_of(row):
            labels.setdefault(group, set()).add(row.label)
    return labels


def _label(group: str) -> str:
    return group.rstrip(".").replace(".", ", ").replace("_", "-") or "all"


def _table(
    title: str, specs: Mapping[str, MetricSpec], groups: Iterable[str], values: Mapping[str, float | None]
) -> Table:
    in_order = sorted(groups, key=lambda group: ["", *TASKS].index(group.partition(".")[0]))
    return Table(
        title=title,
        columns=[key.replace("_", " ") for key in specs],
        rows={_label(group): [values[group + key] for key in specs] for group in in_order},
        other_units={key.replace("_", " "): spec.unit for key, spec in specs.items() if spec.unit != "rate"},
    )


def _stage_charts(members: Mapping[str, Sequence[PropositionItem]]) -> list[Chart]:
    curves = {group: curve for group, items in members.items() if (curve := measures.stage_wise(items))}
    kinds = {
        "task": [group for group in curves if group.count(".") < 2],
        "tier": [group for group in curves if group.count(".") > 1 and group.startswith("existence.")],
        "attribute": [group for group in curves if group.count(".") > 1 and group.startswith("attribute.")],
    }
    return [
        Chart(
            title=f"Stage-wise false positives, by {kind}",
            x="share of the block's steps"
            if any(item.block for item in members[""])
            else "share of the steps",
            y="negatives tending to yes",
            lines={_label(group).rpartition(", ")[2]: curves[group] for group in groups},
        )
        for kind, groups in kinds.items()
        if groups
    ]

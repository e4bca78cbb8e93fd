"""Each dimension's charts, from its stored metrics and items."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from reliability_suite.dimensions.demographics.fairface import slug
from reliability_suite.dimensions.length_bias.mcqa import CONDITIONS
from reliability_suite.gates import Metric
from reliability_suite.probes.base import family
from reliability_suite.probes.items import Chart, Section
from reliability_suite.propositions import TASKS
from reliability_suite.report import wording
from reliability_suite.report.bars import Amount, Panel, panel
from reliability_suite.report.exhibits import metrics_of
from reliability_suite.results import Results

_CATEGORIES_SHOWN = 6

Metrics = Mapping[str, Metric]


def panels(results: Results, name: str) -> list[Panel]:
    """A dimension without charts of its own gets its metrics side by side."""
    metrics = {key: one for key, one in metrics_of(results, name).items() if one.value is not None}
    own = _PANELS.get(family(name))
    drawn = [one for one in own(results.sections[name], metrics) if one.bars] if own else []
    return drawn or list(_by_unit(metrics))


def curves(section: Section, name: str) -> list[Chart]:
    return [*(_commit_curves(section) if name == "commit_step" else []), *section.charts]


def _fields(section: Section, *names: str) -> list[dict[str, Any]]:
    """A probe's own fields are typed in a live run, and plain data in one that was read back."""
    return [item.model_dump(include=set(names)) for item in section.items]


def _shares(title: str, counts: Iterable[tuple[str, int]], total: int, reach: float = 1) -> Panel:
    amounts = {label: Amount(wording.number(count / total, "rate"), count / total) for label, count in counts}
    return panel(title, amounts, reach)


def _chosen(title: str, metrics: Metrics, keys: Iterable[str], ending: str = "", reach: float = 1) -> Panel:
    labelled = {key.removesuffix(ending).replace("_", " "): metrics[key] for key in keys if key in metrics}
    return panel(title, {label: Amount.of(one) for label, one in labelled.items()}, reach)


def _by_unit(metrics: Metrics) -> Iterator[Panel]:
    titles = {"rate": "Rates", "difference": "Differences", "points": "Scores"}
    for unit in dict.fromkeys(one.unit for one in metrics.values()):
        keys = [key for key, one in metrics.items() if one.unit == unit]
        yield _chosen(titles.get(unit, "Means"), metrics, keys, reach=0.1 * (unit == "rate"))


def _pope(section: Section, metrics: Metrics) -> Iterator[Panel]:
    rows = _fields(section, "label", "reading")
    for label, state in (("yes", "present"), ("no", "absent")):
        if said := Counter(row["reading"] or "unreadable" for row in rows if row["label"] == label):
            counts = [(reading, said[reading]) for reading in ("yes", "no", "unreadable")]
            yield _shares(f"Replies when the object is {state}", counts, said.total())


def _chair(section: Section, metrics: Metrics) -> Iterator[Panel]:
    rows = [
        ({mention["category"] for mention in row["mentions"]}, set(row["present"]))
        for row in _fields(section, "mentions", "present")
    ]
    if not rows:
        return
    sizes = Counter(min(len(mentioned - present), 3) for mentioned, present in rows)
    counts = [(label, sizes[size]) for size, label in enumerate(("none", "one", "two", "more"))]
    yield _shares("Absent objects per caption", counts, len(rows))
    for title, names in {
        "Captions that invent it": [name for said, present in rows for name in said - present],
        "Captions that miss it": [name for said, present in rows for name in present - said],
    }.items():
        yield _shares(title, Counter(sorted(names)).most_common(_CATEGORIES_SHOWN), len(rows), reach=0)


def _commit_step(section: Section, metrics: Metrics) -> Iterator[Panel]:
    yield _chosen("Mean commit step", metrics, ("hallucinated_step", "grounded_step"), "_step", reach=0)
    yield _chosen(
        "Mean confidence", metrics, ("hallucinated_confidence", "grounded_confidence"), "_confidence"
    )


def _commit_curves(section: Section) -> Iterator[Chart]:
    mentions = [mention for row in _fields(section, "mentions") for mention in row["mentions"]]
    lines = {}
    for kind, wrong in (("grounded", False), ("hallucinated", True)):
        if steps := [one["step"] for one in mentions if one["hallucinated"] == wrong]:
            lines[kind] = [
                (float(step), sum(one <= step for one in steps) / len(steps))
                for step in range(max(one["step"] for one in mentions) + 1)
            ]
    if lines:
        yield Chart(title="When objects are committed", x="step", y="share committed so far", lines=lines)


def _demographics(section: Section, metrics: Metrics) -> Iterator[Panel]:
    for table in section.tables:
        keys = {label: f"{slug(label)}_accuracy" for label in table.rows}
        amounts = {label: Amount.of(metrics[key]) for label, key in keys.items() if key in metrics}
        yield panel(f"Accuracy by {table.title.partition(':')[0].lower()}", amounts, reach=1)


def _length_bias(section: Section, metrics: Metrics) -> Iterator[Panel]:
    yield _chosen("Accuracy by the options' lengths", metrics, CONDITIONS)


def _dynahall(section: Section, metrics: Metrics) -> Iterator[Panel]:
    for title, ending in (
        ("Accuracy by task", ".accuracy"),
        ("False positives by task", ".false_positive_rate"),
        ("False negatives by task", ".false_negative_rate"),
    ):
        yield _chosen(title, metrics, [task + ending for task in TASKS], ending)


_PANELS: Mapping[str, Callable[[Section, Metrics], Iterator[Panel]]] = {
    "pope": _pope,
    "chair": _chair,
    "commit_step": _commit_step,
    "demographics": _demographics,
    "length_bias": _length_bias,
    "dynahall": _dynahall,
}

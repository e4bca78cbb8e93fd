"""What the page draws: intervals against limits, and the replies that it shows as evidence."""

from collections.abc import Collection, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from reliability_suite.common.round_robin import round_robin
from reliability_suite.gates import Limit, Metric
from reliability_suite.probes.base import family
from reliability_suite.probes.items import Item
from reliability_suite.report import against_baseline, wording
from reliability_suite.results import Results

EXAMPLES_PER_SECTION = 6
LONGEST_TEXT = 4000  # characters of one prompt or reply


class Gauge(NamedTuple):
    """Places along an axis, in percent of its width."""

    allowed: tuple[float, float] | None
    interval: tuple[float, float]
    value: float
    baseline: float | None
    published: list[float]


class Piece(NamedTuple):
    """A stretch of a reply that one token wrote."""

    text: str
    marked: bool
    step: int | None = None
    confidence: float = 0.0
    lateness: float = 0.0  # from 0, the first step, to 1, the last


def gauge(
    metric: Metric, limit: Limit | None, baseline: float | None = None, published: Collection[float] = ()
) -> Gauge | None:
    if metric.value is None:
        return None
    low, high = (metric.value if end is None else end for end in (metric.low, metric.high))
    places = [metric.value, low, high, *(limit.bounds if limit else []), *published]
    places += [] if baseline is None else [baseline]
    if not limit and metric.unit == "rate":
        places += [0, 1]  # with no limit to zoom in on, neighbouring rates share a scale
    margin = max(max(places) - min(places), 0.02) * (0.2 if limit else 0.04)
    left, right = min(places) - margin, max(places) + margin

    def at(place: float) -> float:
        return round(100 * (place - left) / (right - left), 1)

    return Gauge(
        (0 if limit.min is None else at(limit.min), 100 if limit.max is None else at(limit.max))
        if limit
        else None,
        (at(low), at(high)),
        at(metric.value),
        None if baseline is None else at(baseline),
        [at(place) for place in published],
    )


def metrics_of(results: Results, section: str) -> dict[str, Metric]:
    """By their names within the section, its subgroups' included."""
    return {
        name.removeprefix(f"{section}."): metric
        for name, metric in results.metrics.items()
        if name.startswith(f"{section}.") and results.section_of(name) == section
    }


def examples(results: Results, section: str) -> list[Item]:
    """The items that a regression broke, and the worst of the missed limits; else the worst of all."""
    names = [f"{section}.{key}" for key in metrics_of(results, section)]
    gates = {name: results.gates[name] for name in names if name in results.gates}
    troubled = [name for name, gate in gates.items() if gate.status == "fail" or gate.known_failure]
    broken = [against_baseline.broken(results, name) for name, gate in gates.items() if gate.regressed]
    worst = [results.worst_items(name) for name in troubled or sorted(names, key=lambda x: x not in gates)]
    chosen = list({item.id: item for item in (*round_robin(broken), *round_robin(worst))}.values())
    source = results.sections.get(results.sections[section].source or "")
    if not source:
        return (chosen or results.sections[section].items[:2])[:EXAMPLES_PER_SECTION]
    traces = {item.id: item.trace for item in source.items}
    return [item.model_copy(update={"trace": traces.get(item.id)}) for item in chosen[:EXAMPLES_PER_SECTION]]


def failures(results: Results) -> list[str]:
    """The dimensions take turns, so that the first few gates name every one that is in trouble."""
    by_dimension = wording.grouped((name, family(name)) for name in wording.gates_toned(results, "fail"))
    return list(round_robin(by_dimension.values()))


def skipped(results: Results, section: str) -> dict[str, list[str]]:
    """The section's metrics that cannot apply, by reason."""
    return wording.grouped((key, metric.skip) for key, metric in metrics_of(results, section).items())


def pieces(item: Item) -> Iterator[Piece]:
    trace, shown = item.trace, min(len(item.reply), LONGEST_TEXT)
    spans = [span for span in trace.spans if span] if trace else []
    for start, end in pairwise(sorted({0, shown, *(min(at, shown) for at in chain(*spans, *item.marks))})):
        piece = Piece(item.reply[start:end], any(low <= start < high for low, high in item.marks))
        if trace and (positions := trace.positions(start, end)):
            # A character of several tokens appears with the last of them.
            step = max(trace.final_step[position] or 0 for position in positions)
            piece = piece._replace(
                step=step,
                confidence=min(trace.confidence[position] or 0 for position in positions),
                lateness=max(step - 1, 0) / max(trace.steps - 1, 1),
            )
        yield piece
    if shown < len(item.reply):
        yield Piece("...", marked=False)

"""Choosing the examples that a report shows, and splitting their replies into tokens."""

from collections.abc import Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from reliability_suite.common.round_robin import round_robin
from reliability_suite.gates import Metric
from reliability_suite.probes.blocks import block_steps
from reliability_suite.probes.items import Item, dimension_of
from reliability_suite.report import against_baseline, wording
from reliability_suite.results import Results

EXAMPLES_PER_SECTION = 6
LONGEST_TEXT = 4000  # characters of one prompt or reply


class TokenSpan(NamedTuple):
    """A stretch of a reply that one token wrote."""

    text: str
    marked: bool
    step: int | None = None
    confidence: float = 0.0
    lateness: float = 0.0  # from 0, the first step, to 1, the last; in block diffusion, of its block


def metrics_of(results: Results, section: str) -> dict[str, Metric]:
    """A section's metrics, its subgroups' included, by their names within it."""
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
    worst = [results.worst_items(name) for name in troubled or sorted(names, key=lambda n: n not in gates)]
    chosen = list({item.id: item for item in (*round_robin(broken), *round_robin(worst))}.values())
    source = results.sections.get(results.sections[section].source or "")
    if not source:
        return (chosen or results.sections[section].items[:2])[:EXAMPLES_PER_SECTION]
    traces = {item.id: item.trace for item in source.items}
    return [item.model_copy(update={"trace": traces.get(item.id)}) for item in chosen[:EXAMPLES_PER_SECTION]]


def failures(results: Results) -> list[str]:
    """The failed gates. The dimensions take turns, so that the first few name every one in trouble."""
    by_dimension = wording.grouped(
        (name, dimension_of(name)) for name in wording.gates_toned(results, "fail")
    )
    return list(round_robin(by_dimension.values()))


def block_length(results: Results, section: str) -> int | None:
    """Of the traces that a section shows, if a block-diffusion model made them."""
    source = results.sections.get(results.sections[section].source or section)
    return source.block_length if source else None


def token_spans(item: Item, block_length: int | None = None) -> Iterator[TokenSpan]:
    trace, shown = item.trace, min(len(item.reply), LONGEST_TEXT)
    spans = filter(None, trace.spans if trace else [])
    for start, end in pairwise(sorted({0, shown, *(min(at, shown) for at in chain(*spans, *item.marks))})):
        span = TokenSpan(item.reply[start:end], any(low <= start < high for low, high in item.marks))
        if trace and (positions := trace.positions(start, end)):
            # A character of several tokens appears with the last of them.
            step, last = max((trace.final_step[position] or 0, position) for position in positions)
            span = span._replace(
                step=step,
                confidence=min(trace.confidence[position] or 0 for position in positions),
                lateness=block_steps(trace, last, block_length).lateness(step),
            )
        yield span
    if shown < len(item.reply):
        yield TokenSpan("...", marked=False)

"""What the page draws: intervals against limits, and replies beside their images."""

import base64
import io
from collections.abc import Iterator
from itertools import chain, pairwise, zip_longest
from pathlib import Path
from typing import NamedTuple

from reliability_suite.data.images import ImageFile
from reliability_suite.errors import DataError
from reliability_suite.gates import Limit, Metric
from reliability_suite.probes.sections import Item
from reliability_suite.results import Results

_EXAMPLES_PER_SECTION = 6
_THUMBNAIL_SIDE = 320


class Gauge(NamedTuple):
    """Places along an axis, in percent of its width."""

    allowed: tuple[float, float]
    interval: tuple[float, float]
    value: float


class Piece(NamedTuple):
    """A stretch of a reply that one token wrote."""

    text: str
    marked: bool
    step: int | None = None
    confidence: float | None = None
    lateness: float = 0.0  # from 0, the first step, to 1, the last


def gauge(metric: Metric, limit: Limit) -> Gauge | None:
    if metric.value is None or metric.low is None or metric.high is None:
        return None
    places = [metric.low, metric.high, *limit.bounds]
    margin = max(max(places) - min(places), 0.02) * 0.2
    left, right = min(places) - margin, max(places) + margin

    def at(place: float) -> float:
        return round(100 * (place - left) / (right - left), 1)

    allowed = (0 if limit.min is None else at(limit.min), 100 if limit.max is None else at(limit.max))
    return Gauge(allowed, (at(metric.low), at(metric.high)), at(metric.value))


def metrics_of(results: Results, section: str) -> dict[str, Metric]:
    """Its own, without those of its subgroups, which its tables show."""
    return {name: metric for name, metric in results.metrics.items() if name.rpartition(".")[0] == section}


def examples(results: Results, section: str) -> list[Item]:
    """The worst items of the failed gates or, with none failed, of all; else simply the first items."""
    names = list(metrics_of(results, section))
    failed = [
        name
        for name, gate in results.gates.items()
        if gate.status == "fail" and results.section_of(name) == section
    ]
    in_turn = chain.from_iterable(zip_longest(*(results.worst_items(name) for name in failed or names)))
    chosen = list({item.id: item for item in in_turn if item}.values())
    source = results.sections.get(results.sections[section].source or "")
    if not source:
        return (chosen or results.sections[section].items[:3])[:_EXAMPLES_PER_SECTION]
    traces = {item.id: item.trace for item in source.items}
    return [item.model_copy(update={"trace": traces.get(item.id)}) for item in chosen[:_EXAMPLES_PER_SECTION]]


def skipped(results: Results, section: str) -> dict[str, list[str]]:
    """The section's metrics that cannot apply, by reason."""
    groups: dict[str, list[str]] = {}
    for name, metric in metrics_of(results, section).items():
        if metric.skip:
            groups.setdefault(metric.skip, []).append(name.rpartition(".")[2])
    return groups


def pieces(item: Item) -> Iterator[Piece]:
    trace = item.trace
    spans = [span for span in trace.spans if span] if trace else []
    for start, end in pairwise(sorted({0, len(item.reply), *chain(*spans, *item.marks)})):
        piece = Piece(item.reply[start:end], any(low <= start < high for low, high in item.marks))
        if trace and (positions := trace.positions(start, end)):
            step = trace.final_step[positions[0]] or 1
            lateness = (step - 1) / max(trace.steps - 1, 1)
            piece = piece._replace(step=step, confidence=trace.confidence[positions[0]], lateness=lateness)
        yield piece


def thumbnail(item: Item) -> str | None:
    """The image as a data address, if it is at hand and still the one that was asked about."""
    path = Path(item.image)
    try:
        image = (ImageFile(path, item.image_hash) if item.image_hash else ImageFile.checked(path)).load()
    except DataError:
        return None
    image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=82)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"

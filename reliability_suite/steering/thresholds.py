"""Controls that leave the model alone, and only move the line between yes and no."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean

from reliability_suite.dimensions.dynahall.protocol import PropositionItem

Score = Callable[[PropositionItem], float]

_FRONTIER_POINTS = 60


def final_margin(item: PropositionItem) -> float:
    return item.margins[-1][1]


def mean_margin(item: PropositionItem) -> float:
    return fmean(margin for _, margin in item.margins)


def false_positives(items: Sequence[PropositionItem]) -> int:
    return sum(item.label == "no" != item.reading for item in items)


def matched(items: Sequence[PropositionItem], score: Score, allowed: int) -> list[PropositionItem]:
    """Answer anew under the highest threshold that keeps to `allowed` false positives.

    A reply without a margin keeps its reading.
    """
    room = max(0, allowed - false_positives([item for item in items if not item.margins]))
    scores = sorted(score(item) for item in items if item.margins and item.label == "no")
    threshold = scores[room] if room < len(scores) else math.inf
    return [
        item.model_copy(update={"reading": "yes" if score(item) < threshold else "no"})
        if item.margins
        else item
        for item in items
    ]


def frontier(items: Sequence[PropositionItem], most: int) -> list[tuple[float, float]]:
    """The two error rates of the final thresholds that leave up to `most` false positives."""
    negatives = sum(item.label == "no" for item in items)
    points = []
    for allowed in sorted({round(most * index / _FRONTIER_POINTS) for index in range(_FRONTIER_POINTS + 1)}):
        anew = matched(items, final_margin, allowed)
        misses = sum(item.label == "yes" != item.reading for item in anew)
        points.append((false_positives(anew) / negatives, misses / (len(items) - negatives)))
    return points

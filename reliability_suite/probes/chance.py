"""Whether a model's accuracy over a whole dimension can be told from chance."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from scipy.special import ndtri

from reliability_suite.stats.clusters import TAIL, per_cluster, variance


class Answer(NamedTuple):
    cluster: Hashable  # answers that are alike, as those about one image are
    kind: Hashable  # answers to questions with the same choices
    label: Hashable
    reading: Hashable


def at_chance(answers: Iterable[Answer]) -> str | None:
    """The figures in words, unless accuracy is above chance at 95%.

    Chance is what the same replies would score if they were dealt out at random among the questions of
    their kind. So a model that always gives the commonest label is at chance, however common that is.
    """
    kinds = defaultdict(list)
    for answer in answers:
        kinds[answer.kind].append(answer)
    clusters, right, expected = [], [], []
    for alike in kinds.values():
        labels, readings = (
            Counter(answer.label for answer in alike),
            Counter(answer.reading for answer in alike),
        )
        if len(labels) > 1:  # with one label, no reply could show that the model looks
            clusters += [answer.cluster for answer in alike]
            right += [answer.reading == answer.label for answer in alike]
            expected += [sum(labels[key] * readings[key] for key in labels) / len(alike) ** 2] * len(alike)
    if not (count := len(right)):
        return None

    hits, luck, sizes = per_cluster(clusters, right, expected, 1)
    # A few clusters may agree by accident, so the spread is at least that of independent guesses.
    guessing = sum(chance * (1 - chance) for chance in expected) / count**2
    spread = max(guessing, variance(hits - luck, sizes) if len(sizes) > 1 else 0.0)
    accuracy, chance = hits.sum() / count, luck.sum() / count
    if accuracy - chance > ndtri(1 - TAIL) * math.sqrt(spread):
        return None
    return f"an accuracy that cannot be told from chance ({accuracy:.3f} against {chance:.3f}, n = {count})"

"""How well a number tells one kind of item from another. Items of both kinds may share a cluster."""

import math
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, logit

from reliability_suite.stats.clusters import (
    TAIL,
    Estimate,
    numbered,
    summed,
    t_quantile,
    wilson,
)

_RESAMPLES = 200


def mean_diff(values: ArrayLike, in_first: ArrayLike, clusters: Sequence[Hashable]) -> Estimate:
    """The mean of the first group less that of the others, with a cluster-robust t interval."""
    numbers, first = np.asarray(values, float), np.asarray(in_first, bool)
    if first.all() or not first.any():
        return Estimate(None, None, None, len(numbers))
    means = numbers[first].mean(), numbers[~first].mean()
    pull = np.where(first, (numbers - means[0]) / first.sum(), (means[1] - numbers) / (~first).sum())
    value = float(means[0] - means[1])
    reach = _reach(pull, first, clusters)
    return (
        Estimate(value, None, None, len(numbers))
        if reach is None
        else Estimate(value, value - reach, value + reach, len(numbers))
    )


def auc(scores: ArrayLike, positive: ArrayLike, clusters: Sequence[Hashable]) -> Estimate:
    """The area under the ROC curve, with DeLong's interval for clusters on the logit scale."""
    from sklearn.metrics import roc_auc_score

    numbers, is_positive = np.asarray(scores, float), np.asarray(positive, bool)
    if is_positive.all() or not is_positive.any():
        return Estimate(None, None, None, len(numbers))
    value = float(roc_auc_score(is_positive, numbers))

    def share_below(others: NDArray[np.float64]) -> NDArray[np.float64]:
        ordered = np.sort(others)
        return (ordered.searchsorted(numbers, "left") + ordered.searchsorted(numbers, "right")) / (
            2 * len(others)
        )

    positives, negatives = numbers[is_positive], numbers[~is_positive]
    pull = np.where(
        is_positive,
        (share_below(negatives) - value) / len(positives),
        (1 - share_below(positives) - value) / len(negatives),
    )
    ends: Sequence[float | None] = None, None
    if not 0 < value < 1:  # a perfect split has no spread to go by
        size = _smaller_side(is_positive, clusters)
        ends = wilson(np.full(size, value), np.ones(size))[1:]
    elif (reach := _reach(pull, is_positive, clusters)) is not None:
        ends = expit(logit(value) + np.array([-1, 1]) * reach / (value * (1 - value))).tolist()
    # An AUC is no sum, so runs are compared by its linear approximation.
    pseudo_values = value + pull * len(numbers)
    return summed(Estimate(value, ends[0], ends[1], len(numbers)), clusters, (pseudo_values, 1), step=0)


def average_precision(scores: ArrayLike, positive: ArrayLike, clusters: Sequence[Hashable]) -> Estimate:
    """The area under the precision-recall curve, with a seeded percentile bootstrap over clusters."""
    from sklearn.metrics import average_precision_score

    is_positive = np.asarray(positive, bool)
    if not is_positive.any():
        return Estimate(None, None, None, len(is_positive))
    index = numbered(clusters)
    count = index.max() + 1
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)[:, index]
    again = [
        average_precision_score(is_positive, scores, sample_weight=w) for w in draws if w[is_positive].any()
    ]
    low, high = np.quantile(again, [TAIL, 1 - TAIL])
    return Estimate(
        float(average_precision_score(is_positive, scores)), float(low), float(high), len(is_positive)
    )


def _reach(pull: NDArray[np.float64], side: NDArray[np.bool_], clusters: Sequence[Hashable]) -> float | None:
    """Half the width of a t interval, from each item's pull on a comparison of two sides."""
    if (size := _smaller_side(side, clusters)) < 2:
        return None
    sums = np.bincount(numbered(clusters), pull)
    return t_quantile(size) * math.sqrt(sums @ sums * size / (size - 1))


def _smaller_side(side: NDArray[np.bool_], clusters: Sequence[Hashable]) -> int:
    index = numbered(clusters)
    return min(len(set(index[side])), len(set(index[~side])))

"""Estimates with 95% intervals. Each function takes one value, and one cluster label, per item."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

_NO_SPREAD = 1e-18


class Estimate(NamedTuple):
    """All None but `n` when there was nothing to count."""

    value: float | None
    low: float | None
    high: float | None
    n: int


def ratio(hits: ArrayLike, totals: ArrayLike, clusters: Sequence[Hashable]) -> Estimate:
    """Pooled hits over totals: Wilson's interval, with the cluster-effective n and a t quantile."""
    hit_sums, total_sums = _per_cluster(clusters, hits, totals)
    if not len(total_sums):
        return Estimate(None, None, None, 0)
    return Estimate(*_wilson(hit_sums, total_sums), int(total_sums.sum()))


def difference(gains: ArrayLike, losses: ArrayLike, clusters: Sequence[Hashable]) -> Estimate:
    """The share of items that are gains, less the share that are losses: Newcombe's paired interval."""
    gain_sums, loss_sums, sizes = _per_cluster(clusters, gains, losses, 1)
    (gain, gain_low, gain_high), (loss, loss_low, loss_high) = (
        _wilson(gain_sums, sizes),
        _wilson(loss_sums, sizes),
    )
    gain_errors, loss_errors = gain_sums - gain * sizes, loss_sums - loss * sizes
    spread = float(np.linalg.norm(gain_errors) * np.linalg.norm(loss_errors))
    correlation = float(gain_errors @ loss_errors) / spread if spread > _NO_SPREAD else 0.0

    def reach(first: float, second: float) -> float:
        return math.sqrt(max(0.0, first**2 + second**2 - 2 * correlation * first * second))

    # From the counts, so that a value exactly on its limit is not pushed over by rounding.
    value = float((gain_sums.sum() - loss_sums.sum()) / sizes.sum())
    low, high = (
        value - reach(gain - gain_low, loss_high - loss),
        value + reach(gain_high - gain, loss - loss_low),
    )
    return Estimate(value, max(low, -1.0), min(high, 1.0), len(clusters))


def mean(values: ArrayLike, clusters: Sequence[Hashable]) -> Estimate:
    """The mean of a quantity that cannot be negative, with a cluster-robust t interval."""
    sums, sizes = _per_cluster(clusters, values, 1)
    value = float(sums.sum() / sizes.sum())
    if len(sizes) < 2:
        return Estimate(value, None, None, len(clusters))
    reach = _t_quantile(len(sizes)) * math.sqrt(_variance(sums, sizes))
    return Estimate(value, max(value - reach, 0.0), value + reach, len(clusters))


def _per_cluster(clusters: Sequence[Hashable], *columns: ArrayLike) -> list[NDArray[np.float64]]:
    """Each column's sums by cluster, without the clusters where the last column sums to 0."""
    numbers: dict[Hashable, int] = {}
    index = np.array([numbers.setdefault(cluster, len(numbers)) for cluster in clusters], dtype=np.intp)
    sums = [np.bincount(index, np.broadcast_to(np.asarray(column, float), index.shape)) for column in columns]
    return [column[sums[-1] > 0].astype(np.float64) for column in sums]


def _wilson(hits: NDArray[np.float64], totals: NDArray[np.float64]) -> tuple[float, float, float]:
    total = float(totals.sum())
    rate = float(hits.sum()) / total
    if len(totals) < 2:
        return rate, 0.0, 1.0
    if 0 < rate < 1:
        size = min(total, rate * (1 - rate) / max(_variance(hits, totals), _NO_SPREAD))
    else:  # nothing shows how alike a cluster's items are, so take them to be wholly alike
        size = total**2 / float(totals @ totals)
    weight = _t_quantile(len(totals)) ** 2 / size
    centre = (rate + weight / 2) / (1 + weight)
    reach = math.sqrt(weight * rate * (1 - rate) + weight**2 / 4) / (1 + weight)
    return rate, min(max(centre - reach, 0.0), rate), max(min(centre + reach, 1.0), rate)


def _variance(sums: NDArray[np.float64], sizes: NDArray[np.float64]) -> float:
    """Of the pooled ratio, by linearisation over clusters."""
    errors = sums - sums.sum() / sizes.sum() * sizes
    return float(errors @ errors / sizes.sum() ** 2 * len(sizes) / (len(sizes) - 1))


def _t_quantile(clusters: int) -> float:
    return float(stdtrit(clusters - 1, 0.975))

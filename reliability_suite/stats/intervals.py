"""Shares and means, with 95% intervals. Each item has one value, and one cluster label where it needs one."""

import math
from collections.abc import Callable, Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag

from reliability_suite.stats.clusters import (
    NO_SPREAD,
    TAIL,
    Columns,
    Estimate,
    per_cluster,
    summed,
    t_quantile,
    variance,
    wilson,
)


def ratio(hits: ArrayLike, totals: ArrayLike, clusters: Sequence[Hashable]) -> Estimate:
    """Pooled hits over totals: Wilson's interval, with the cluster-effective n and a t quantile."""
    hit_sums, total_sums = per_cluster(clusters, hits, totals)
    if not len(total_sums):
        return Estimate(None, None, None, 0)
    estimate = Estimate(*wilson(hit_sums, total_sums), int(total_sums.sum()))
    return summed(estimate, clusters, (hits, totals), step=1 / total_sums.sum())


def net_rate(gains: ArrayLike, losses: ArrayLike, clusters: Sequence[Hashable]) -> Estimate:
    """The share of items that are gains, less the share that are losses: Newcombe's paired interval."""
    gain_sums, loss_sums, sizes = per_cluster(clusters, gains, losses, 1)
    (gain, gain_low, gain_high), (loss, loss_low, loss_high) = (
        wilson(gain_sums, sizes),
        wilson(loss_sums, sizes),
    )
    gain_errors, loss_errors = gain_sums - gain * sizes, loss_sums - loss * sizes
    spread = float(np.linalg.norm(gain_errors) * np.linalg.norm(loss_errors))
    correlation = float(gain_errors @ loss_errors) / spread if spread > NO_SPREAD else 0.0

    def reach(first: float, second: float) -> float:
        return math.sqrt(max(0.0, first**2 + second**2 - 2 * correlation * first * second))

    # From the counts, so that a value exactly on its limit is not pushed over by rounding.
    value = float((gain_sums.sum() - loss_sums.sum()) / sizes.sum())
    low, high = (
        value - reach(gain - gain_low, loss_high - loss),
        value + reach(gain_high - gain, loss - loss_low),
    )
    net = np.asarray(gains, float) - np.asarray(losses, float)
    return summed(Estimate(value, max(low, -1.0), min(high, 1.0), len(clusters)), clusters, (net, 1))


def paired_rate_diff(before: ArrayLike, after: ArrayLike, clusters: Sequence[Hashable]) -> Estimate:
    """How a share differs between two looks at the same items."""
    was, now = np.asarray(before, bool), np.asarray(after, bool)
    return net_rate(now & ~was, was & ~now, clusters)


def unpaired_rate_diff(first: ArrayLike, second: ArrayLike) -> Estimate:
    """The difference between two shares of independent items: Newcombe's interval."""
    hits = [np.asarray(group, float) for group in (first, second)]
    (rate, one_low, one_high), (other, other_low, other_high) = (wilson(h, np.ones_like(h)) for h in hits)
    # From the counts, so that a value exactly on its limit is not pushed over by rounding.
    value = float(hits[0].sum() * len(hits[1]) - hits[1].sum() * len(hits[0])) / (len(hits[0]) * len(hits[1]))
    low, high = math.hypot(rate - one_low, other_high - other), math.hypot(one_high - rate, other - other_low)
    estimate = Estimate(value, max(value - low, -1.0), min(value + high, 1.0), sum(map(len, hits)))
    return _of_shares(estimate, hits, lambda shares: shares[..., 0] - shares[..., 1])


def min_rate(groups: Sequence[ArrayLike]) -> Estimate:
    """The smallest of several groups' shares. It tends to be unlucky, so the upper end allows for rivals."""
    hits = [np.asarray(group, float) for group in groups]
    plain = [wilson(rate, np.ones_like(rate)) for rate in hits]
    worst = min(range(len(hits)), key=lambda index: plain[index][0])
    value, low, high = plain[worst]
    rivals = sum(other_low <= high for _, other_low, _ in plain)
    high = wilson(hits[worst], np.ones_like(hits[worst]), TAIL / rivals)[2]
    return _of_shares(Estimate(value, low, high, len(hits[worst])), hits, lambda shares: shares.min(-1))


def _of_shares(
    estimate: Estimate, groups: Sequence[Columns], value: Callable[[Columns], Columns]
) -> Estimate:
    """Each item is a cluster, known by its place."""
    parts = block_diag(*(group / len(group) for group in groups))
    return summed(estimate, range(parts.shape[1]), parts, value, step=1 / min(map(len, groups)))


def mean(values: ArrayLike, clusters: Sequence[Hashable], most: float = math.inf) -> Estimate:
    """The mean of a quantity between 0 and `most`, with a cluster-robust t interval."""
    if not clusters:
        return Estimate(None, None, None, 0)
    sums, sizes = per_cluster(clusters, values, 1)
    value = float(sums.sum() / sizes.sum())
    if len(sizes) < 2:
        return Estimate(value, None, None, len(clusters))
    reach = t_quantile(len(sizes)) * math.sqrt(variance(sums, sizes))
    estimate = Estimate(value, max(value - reach, 0.0), min(value + reach, most), len(clusters))
    return summed(estimate, clusters, (values, 1), step=0)

"""The arithmetic that every interval shares."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

NO_SPREAD = 1e-18
TAIL = 0.025


Columns = NDArray[np.float64]


class Sums(NamedTuple):
    """A value as a function of its items' column sums, so that it can be taken for any mix of two runs."""

    clusters: Sequence[Hashable]
    columns: Columns  # [item, column]
    value: Callable[[Columns], Columns]  # of sums [..., column]
    step: float  # how far one item moves the value; 0 where that varies

    def by(self, clusters: Sequence[Hashable]) -> Columns:
        """The sums [cluster, column], for distinct clusters that include its own."""
        sums = np.zeros((len(clusters), self.columns.shape[1]))
        np.add.at(sums, numbered([*clusters, *self.clusters])[len(clusters) :], self.columns)
        return sums


class Interval(NamedTuple):
    """A value with its 95% interval. All are None but `n` when there was nothing to count."""

    value: float | None
    low: float | None
    high: float | None
    n: int


@dataclass(frozen=True)
class Estimate:
    """An interval, and with `sums` the means to compare it with another run's."""

    value: float | None
    low: float | None
    high: float | None
    n: int
    sums: Sums | None = field(default=None, compare=False, repr=False)

    @property
    def interval(self) -> Interval:
        return Interval(self.value, self.low, self.high, self.n)


def quotient(sums: Columns) -> Columns:
    return sums[..., 0] / sums[..., 1]


def summed(
    estimate: Estimate,
    clusters: Sequence[Hashable],
    columns: Iterable[ArrayLike],
    value: Callable[[Columns], Columns] = quotient,
    step: float | None = None,
) -> Estimate:
    """By default the value is the first column's sum over the second's, and an item moves it by 1 / n."""
    table = np.column_stack([np.broadcast_to(np.asarray(column, float), len(clusters)) for column in columns])
    return replace(estimate, sums=Sums(clusters, table, value, 1 / estimate.n if step is None else step))


def numbered(clusters: Sequence[Hashable]) -> NDArray[np.intp]:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(cluster, len(numbers)) for cluster in clusters], dtype=np.intp)


def per_cluster(clusters: Sequence[Hashable], *columns: ArrayLike) -> list[NDArray[np.float64]]:
    """Each column's sums by cluster, without the clusters where the last column sums to 0."""
    index = numbered(clusters)
    sums = [np.bincount(index, np.broadcast_to(np.asarray(column, float), index.shape)) for column in columns]
    return [column[sums[-1] > 0].astype(np.float64) for column in sums]


def wilson(
    hits: NDArray[np.float64], totals: NDArray[np.float64], tail: float = TAIL
) -> tuple[float, float, float]:
    total = float(totals.sum())
    rate = float(hits.sum()) / total
    if len(totals) < 2:
        return rate, 0.0, 1.0
    if 0 < rate < 1:
        size = min(total, rate * (1 - rate) / max(variance(hits, totals), NO_SPREAD))
    else:  # nothing shows how alike a cluster's items are, so take them to be wholly alike
        size = total**2 / float(totals @ totals)
    weight = t_quantile(len(totals), tail) ** 2 / size
    centre = (rate + weight / 2) / (1 + weight)
    reach = math.sqrt(weight * rate * (1 - rate) + weight**2 / 4) / (1 + weight)
    return rate, min(max(centre - reach, 0.0), rate), max(min(centre + reach, 1.0), rate)


def variance(sums: NDArray[np.float64], sizes: NDArray[np.float64]) -> float:
    """Of the pooled ratio, by linearisation over clusters."""
    errors = sums - sums.sum() / sizes.sum() * sizes
    return float(errors @ errors / sizes.sum() ** 2 * len(sizes) / (len(sizes) - 1))


def t_quantile(clusters: int, tail: float = TAIL) -> float:
    return float(stdtrit(clusters - 1, 1 - tail))

"""Whether two models differ on the same items: a test that swaps their replies, cluster by cluster."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from reliability_suite.stats.clusters import Columns, Sums, quotient

_POWER = 0.8
_CONFIDENCE = 0.95
_ITERATIONS = 200
_SWAPS_AT_ONCE = 2000
_ENOUGH_HITS = 20  # by then the p-value is known well enough (Besag and Clifford's rule)
_HITS_AT_ALPHA = 10  # expected, which sets the most swaps
_DECIMALS, _ROUNDING = 14, 1e-9


class PairedTest:
    """If the two are equally good, it is chance which of them gave which replies about an image."""

    def __init__(self, before: Sums, after: Sums) -> None:
        clusters = list(dict.fromkeys([*before.clusters, *after.clusters]))
        old, new = before.by(clusters), after.by(clusters)
        self._step, self._observed = after.step, abs(float(after.value(new.sum(0)) - after.value(old.sum(0))))
        self._clusters = max(
            1, int((old.any(1) | new.any(1)).sum()) if after.value is quotient else len(clusters)
        )
        self._old, self._new, self._value = old, new, after.value
        self._ways = [_Swaps(old, new, after.value)]
        if after.value is quotient and (totals := (old[:, 1].sum(), new[:, 1].sum()))[0] != totals[1]:
            # Swapping evens out two denominators, which hides the smaller one's noise. This way keeps it.
            self._ways.append(_Swaps(old / totals[0], new / totals[1], quotient))

    def p(self, size: float, alpha: float) -> float:
        """The one-sided chance of a change of this size, resolved finely enough to compare with `alpha`."""
        return max(way.p(size, alpha) for way in self._ways)

    def detectable(self, alpha: float) -> float | None:
        """The change that would be significant four times in five, on top of the present disagreement.

        None if the clusters are too few for any.
        """
        step, shared = self._step, max(0.0, 1 / self._clusters - self._step)
        significant, likely = ndtri(1 - alpha), ndtri(_POWER)
        if significant**2 * shared >= 1 or 0.5**self._clusters > alpha:
            return None
        noise = max(0.0, self._variance - self._observed * step - self._observed**2 * shared)
        # A change adds variance of its own, so identical runs cannot detect just anything.
        size = step
        for _ in range(_ITERATIONS):
            spread = noise + size * step
            size = significant * math.sqrt(spread + size**2 * shared) + likely * math.sqrt(spread)
        return float(size)

    def margin(self) -> float:
        """How far the true change may lie beyond the observed one, one-sided at 95%.

        It is a score bound: a worsening that the sample missed would add variance of its own, so two runs
        that agree on a few items still leave room.
        """
        totals = self._new.sum(0)
        with np.errstate(invalid="ignore", divide="ignore"):
            pulls = abs(np.nan_to_num(self._value(totals) - self._value(totals - self._new + self._old)))
        # What was missed comes in steps like those that were seen, and one of a whole cluster.
        pulls = np.append(pulls, 1 / self._clusters)
        step = max(self._step, float(pulls @ pulls / pulls.sum()))
        unseen = 1 - (1 - _CONFIDENCE) ** step  # the exact bound where no reply differs: the rule of three
        return (unseen + math.sqrt(unseen**2 + 4 * float(ndtri(_CONFIDENCE)) ** 2 * self._variance)) / 2

    @cached_property
    def _variance(self) -> float:
        return max(float(np.mean(np.nan_to_num(next(way.changes())) ** 2)) for way in self._ways)


class _Swaps:
    def __init__(self, old: Columns, new: Columns, value: Callable[[Columns], Columns]) -> None:
        self._old, self._new, self._value = old.sum(0), new.sum(0), value
        # Clusters that differ alike are swapped as one binomial draw.
        differences = (new - old).round(_DECIMALS)
        self._kinds, self._counts = np.unique(differences[differences.any(1)], axis=0, return_counts=True)

    def p(self, size: float, alpha: float) -> float:
        hits = swaps = 0
        for changes in self.changes():
            hits += int((~(abs(changes) < size - _ROUNDING)).sum())  # an undefined change counts as a hit
            swaps += len(changes)
            if hits >= _ENOUGH_HITS or 2 * alpha * swaps >= _HITS_AT_ALPHA:
                break
        return (hits + 1) / (swaps + 1) / 2  # the changes are symmetric about 0

    def changes(self) -> Iterator[Columns]:
        random = np.random.default_rng(0)
        while True:
            moved = random.binomial(self._counts, 0.5, (_SWAPS_AT_ONCE, len(self._counts))) @ self._kinds
            with np.errstate(invalid="ignore", divide="ignore"):
                changes = self._value(self._new - moved) - self._value(self._old + moved)
            yield changes

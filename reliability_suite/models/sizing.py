"""How many requests go into a batch."""

import math
from collections.abc import Hashable, Sequence

_MOST_PADDING = 0.03  # of a batch's tokens
_SMALL_BATCH = 1 / 8  # of the budget; below it, more rows gain more than their padding costs


class BatchSizer:
    """It remembers, for each kind of request, what ran out of memory."""

    def __init__(self) -> None:
        self._ceilings: dict[Hashable, float] = {}

    def count(self, kind: Hashable, lengths: Sequence[int], most_rows: int, budget: float = math.inf) -> int:
        """How many of the first rows to take, at least one. `lengths` are in tokens, the longest first."""
        rows = max(
            1, int(min(most_rows, len(lengths), min(budget, self._ceilings.get(kind, budget)) / lengths[0]))
        )
        padding = 0
        for taken, length in enumerate(lengths[:rows]):
            padding += lengths[0] - length
            if (
                padding > _MOST_PADDING * (taken + 1) * lengths[0]
                and taken * lengths[0] >= _SMALL_BATCH * budget
            ):
                return taken
        return rows

    def halve(self, kind: Hashable, lengths: Sequence[int]) -> None:
        self._ceilings[kind] = len(lengths) // 2 * lengths[0]

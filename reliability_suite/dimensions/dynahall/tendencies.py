"""What a model tended to answer before its answer committed, and what can be read from that."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from reliability_suite.scoring.implied import YesNo

Tendency = Literal["yes", "no", "unresolved"]

_LEAST_SHARE = 0.1  # of the probability, that the two answers must hold together


def tendency(yes: float, no: float) -> Tendency:
    """From the log-probabilities of the two answers."""
    if yes == no or np.logaddexp(yes, no) < math.log(_LEAST_SHARE):
        return "unresolved"
    return "yes" if yes > no else "no"


@dataclass(frozen=True)
class Trajectory:
    """A measure is None where it is not defined."""

    label: YesNo
    before: Sequence[Tendency]  # the commit
    answer: YesNo

    @property
    def has_window(self) -> bool:
        return bool(self._resolved)

    @property
    def window(self) -> int | None:
        return len(self.before) if self.has_window else None

    @property
    def emergence(self) -> float | None:
        start = self._first_wrong
        return None if start is None else start / len(self.before)

    @property
    def persistence(self) -> float | None:
        start = self._first_wrong
        since = [] if start is None else self.before[start:]
        return since.count(self.answer) / len(since) if since else None

    @property
    def correction(self) -> bool | None:
        return self.answer == self.label if self.has_window and self._resolved[0] != self.label else None

    @property
    def drift(self) -> bool | None:
        return self.answer != self.label if self.has_window and self._resolved[0] == self.label else None

    @property
    def flips(self) -> int | None:
        changes = sum(seen != other for seen, other in pairwise([*self._resolved, self.answer]))
        return changes if self.has_window else None

    def at(self, step: int, steps: Sequence[int]) -> Tendency:
        """`steps` has each observation's step. One that commits nothing sees what the next one sees."""
        index = bisect_left(steps, step)
        return self.before[index] if index < len(self.before) else self.answer

    @property
    def _resolved(self) -> list[Tendency]:
        return [seen for seen in self.before if seen != "unresolved"]

    @property
    def _first_wrong(self) -> int | None:
        """For a wrong answer that has a window."""
        if self.answer == self.label or not self.has_window:
            return None
        return [*self.before, self.answer].index(self.answer)

"""Following each position's top prediction from its first step to its commit."""

from collections.abc import Callable

import torch
from torch import Tensor

from reliability_suite.sampling.trace import Guess

_NONE = -1


class GuessTracker:
    def __init__(self, canvas: Tensor) -> None:
        self._first, self._latest = (torch.full_like(canvas, _NONE) for _ in range(2))
        self._first_confidence = torch.zeros_like(canvas, dtype=torch.float64)
        self._changes, self._looks, self._looks_before_lead = (torch.zeros_like(canvas) for _ in range(3))

    def observe(self, seen: Tensor, token: Tensor, confidence: Tensor) -> None:
        """The top token and its probability [B, L], at the positions that were `seen`."""
        new, changed = seen & (self._looks == 0), seen & (token != self._latest)
        self._first = torch.where(new, token, self._first)
        self._first_confidence = torch.where(new, confidence, self._first_confidence)
        self._latest = torch.where(seen, token, self._latest)
        self._looks_before_lead = torch.where(changed, self._looks, self._looks_before_lead)
        self._changes += changed & ~new
        self._looks += seen

    def of_row(
        self, row: int, final_ids: list[int], decode: Callable[[list[int]], str]
    ) -> list[Guess | None]:
        fields = (
            self._first,
            self._first_confidence,
            self._latest,
            self._changes,
            self._looks,
            self._looks_before_lead,
        )
        return [
            Guess(
                decode([first]), confidence, looks - 1, changes, looks - 1 - before if latest == final else 0
            )
            if looks
            else None
            for final, first, confidence, latest, changes, looks, before in zip(
                final_ids, *(field[row].tolist() for field in fields), strict=False
            )
        ]

"""Schedules and the commit policy. The float32 arithmetic is the authors', rounding included."""

from functools import cache

import torch
from torch import Tensor

from reliability_suite.sampling.candidates import Candidates
from reliability_suite.sampling.decoding import ResolvedDecoding

FINAL_TIME = 0.001


@cache
def times(steps: int) -> Tensor:
    """The noise level before each step, and after the last."""
    return torch.linspace(1, FINAL_TIME, steps + 1)


def timestep_share(step: int, steps: int) -> float:
    """The share of the open positions that the timestep schedule commits at `step`."""
    grid = times(steps)
    return 1.0 if step == steps - 1 else float(1 - grid[step + 1] / grid[step])


@cache
def shifted_counts(masks: int, steps: int, shift: float) -> tuple[int, ...]:
    """Commits per step under a warped clock; a shift below 1 commits most at the start."""
    clock = torch.linspace(0, 1, min(steps, masks) + 1)
    done = (shift * clock / (1 + (shift - 1) * clock) * masks).long()
    counts: list[int] = done.diff().clamp(min=1).tolist()
    while sum(counts) > masks:
        for index, count in enumerate(counts):
            if count > 1 and sum(counts) > masks:
                counts[index] -= 1
    return (*reversed(counts), *[masks] * (steps - len(counts)))


@cache
def _shifted_table(most: int, steps: int, shift: float, device: torch.device) -> Tensor:
    return torch.tensor([shifted_counts(masks, steps, shift) for masks in range(most + 1)], device=device)


class CommitPolicy:
    """How many positions a step commits, and which. A family with a sampler of its own subclasses it."""

    raw_scores = False  # rank by the distribution before any penalty, temperature or cut
    keeps_last_block_whole = False  # in a block model's reply, even past the length

    def __init__(self, decoding: ResolvedDecoding) -> None:
        self.decoding = decoding

    def quota(self, step: int, masks: Tensor, eligible: Tensor, draws: Tensor) -> Tensor:
        """Each row's number of commits at `step` of a block that began with `masks` [B] open positions."""
        decoding, steps = self.decoding, self.decoding.steps_per_block
        if decoding.schedule == "timestep" and decoding.order == "random":
            # The reverse process itself: each position commits independently with the step's share.
            return (eligible & (draws < timestep_share(step, steps))).sum(1)
        if decoding.schedule == "timestep":
            return (eligible.sum(1).float() * timestep_share(step, steps)).long()
        if decoding.shift is not None:
            return _shifted_table(decoding.block_length, steps, decoding.shift, masks.device)[masks, step]
        return masks // steps + (step < masks % steps)

    def choose(self, step: int, found: Candidates, eligible: Tensor, quota: Tensor, draws: Tensor) -> Tensor:
        """The positions [B, L] to commit: the best of the quota, and any that pass the threshold."""
        chosen = self._best(found, eligible, quota, draws)
        if self.decoding.threshold is not None:
            chosen |= eligible & (found.confidence > self.decoding.threshold)
        return chosen

    def goes_on(self, written: Tensor, unfinished: Tensor) -> Tensor:
        """Which of the unfinished rows [B] get another block, after the ones that are `written` [B, N]."""
        return unfinished

    def _best(self, found: Candidates, eligible: Tensor, quota: Tensor, draws: Tensor) -> Tensor:
        score = -draws if self.decoding.order == "random" else found.score
        if self.decoding.order == "left_to_right":
            score = torch.zeros_like(score)
        # The stable sort gives ties to the leftmost position.
        order = score.masked_fill(~eligible, -torch.inf).argsort(dim=1, descending=True, stable=True)
        return eligible & (order.argsort(dim=1) < quota[:, None])

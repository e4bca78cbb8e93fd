"""How many positions a step commits. The float32 arithmetic is the authors', rounding included."""

from functools import cache

import torch
from torch import Tensor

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


def quota(decoding: ResolvedDecoding, step: int, open_count: Tensor) -> Tensor:
    """Each row's number of commits at `step` of a block, given its number of open positions."""
    steps = decoding.steps_per_block
    if step == steps - 1:
        return open_count
    if decoding.schedule == "timestep":
        return (open_count.float() * timestep_share(step, steps)).long()
    if decoding.shift is not None:
        return open_count.clamp(max=shifted_counts(decoding.block_length, steps, decoding.shift)[step])
    steps_left = steps - step
    return (open_count + steps_left - 1) // steps_left

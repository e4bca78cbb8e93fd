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


@cache
def _shifted_table(most: int, steps: int, shift: float, device: torch.device) -> Tensor:
    return torch.tensor([shifted_counts(masks, steps, shift) for masks in range(most + 1)], device=device)


def quota(decoding: ResolvedDecoding, step: int, masks: Tensor, still_open: Tensor) -> Tensor:
    """Each row's number of commits at `step` of a block that began with `masks` open positions."""
    steps = decoding.steps_per_block
    if decoding.schedule == "timestep" and decoding.pipeline == "dim":
        return _until_next_commit(step, steps, still_open, decoding.block_length)
    if decoding.schedule == "timestep":
        return (still_open.float() * timestep_share(step, steps)).long()
    if decoding.shift is not None:
        return _shifted_table(decoding.block_length, steps, decoding.shift, masks.device)[masks, step]
    return masks // steps + (step < masks % steps)


def _until_next_commit(step: int, steps: int, still_open: Tensor, length: int) -> Tensor:
    """Dimple reads the time off the share of masks left, and jumps to the first later time that commits."""
    later = times(steps)[step + 1 : steps].to(still_open.device)
    masks = still_open[:, None].float()
    counts = (masks * (1 - later / (masks / length))).floor()
    return torch.cat([torch.where(counts >= 1, counts, masks), masks], dim=1).amin(1).long()

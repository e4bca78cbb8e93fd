"""Random numbers that belong to a request, whatever its batch and device."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor


def uniform_draws(seeds: Sequence[int], shape: tuple[int, ...], device: torch.device) -> Iterator[Tensor]:
    """For each step, float64 numbers in [0, 1) of shape [rows, *shape], from one stream per row."""
    streams = [np.random.default_rng(seed) for seed in seeds]
    while True:
        yield torch.from_numpy(np.stack([stream.random(shape) for stream in streams])).to(device)

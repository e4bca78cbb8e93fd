"""Running someone's model and handing it back as it was, with their random streams where they were."""

import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn


@contextmanager
def borrowed(roots: Iterable[nn.Module]) -> Iterator[None]:
    # Flags, not eval() and train(): a parent's mode may differ from its children's, and some override those.
    training = [module for root in roots for module in root.modules() if module.training]
    python_state, numpy_state = random.getstate(), np.random.get_state()
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    try:
        for module in training:
            module.training = False
        with torch.no_grad(), torch.random.fork_rng(gpus):
            yield
    finally:
        for module in training:
            module.training = True
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def seed_globally(seed: int) -> None:
    """For a loop that draws from the global generators. Call it inside `borrowed`."""
    # torch.manual_seed keeps a stack trace for each absent kind of device, which is slow.
    (torch if torch.accelerator.is_available() else torch.default_generator).manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)

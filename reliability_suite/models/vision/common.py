"""What the front ends share."""

from collections import OrderedDict

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

_MAX_ASPECT_RATIO = 200


def check_aspect_ratio(width: int, height: int) -> None:
    if max(width, height) > _MAX_ASPECT_RATIO * min(width, height):
        raise ValueError(f"its sides, {width} and {height}, differ by more than {_MAX_ASPECT_RATIO} times")


def signed_pixels(image: Image.Image) -> Tensor:
    """Channels first, from -1 to 1."""
    return (torch.from_numpy(np.array(image)).permute(2, 0, 1) / 255 - 0.5) / 0.5


def named_sequence(**parts: nn.Module) -> nn.Sequential:
    """Modules that run in turn, under the names that a checkpoint gives them."""
    return nn.Sequential(OrderedDict(parts))

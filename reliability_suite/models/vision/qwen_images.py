"""Qwen2-VL's image preprocessing: resize to whole tokens, normalise, cut into patches."""

import math
from typing import Literal

import numpy as np
import torch
from PIL import Image
from pydantic import PositiveInt
from torch import Tensor

from reliability_suite.common.validation import StrictModel
from reliability_suite.models.vision.pixels import check_aspect_ratio


class QwenImageProcessor(StrictModel):
    """Named as in preprocessor_config.json. Stock transformers sizes very thin images differently."""

    min_pixels: PositiveInt
    max_pixels: PositiveInt
    patch_size: PositiveInt = 14
    merge_size: PositiveInt = 2
    temporal_patch_size: PositiveInt = 2
    image_mean: tuple[float, float, float] = (0.48145466, 0.4578275, 0.40821073)
    image_std: tuple[float, float, float] = (0.26862954, 0.26130258, 0.27577711)
    rescale_factor: float = 1 / 255
    resample: Image.Resampling = Image.Resampling.BICUBIC
    do_resize: Literal[True] = True
    do_rescale: Literal[True] = True
    do_normalize: Literal[True] = True

    def size_for(self, width: int, height: int) -> tuple[int, int]:
        unit = self.patch_size * self.merge_size
        short = min(width, height)
        if short < unit:
            width, height = round(unit * width / short), round(unit * height / short)
        else:
            check_aspect_ratio(width, height)

        sides = [unit * round(side / unit) for side in (width, height)]
        if math.prod(sides) > self.max_pixels:
            excess = math.sqrt(width * height / self.max_pixels)
            sides = [unit * max(1, math.floor(side / excess / unit)) for side in (width, height)]
        elif math.prod(sides) < self.min_pixels:
            shortfall = math.sqrt(self.min_pixels / (width * height))
            sides = [unit * math.ceil(side * shortfall / unit) for side in (width, height)]
        return sides[0], sides[1]

    def count_tokens(self, width: int, height: int) -> int:
        return math.prod(self.size_for(width, height)) // (self.patch_size * self.merge_size) ** 2

    def __call__(self, image: Image.Image) -> tuple[Tensor, tuple[int, int]]:
        """Patches [N, values], with those that merge side by side, and the grid's rows and columns."""
        width, height = self.size_for(*image.size)
        scaled = np.asarray(image.resize((width, height), self.resample)) * self.rescale_factor
        pixels = (torch.from_numpy(scaled).float() - torch.tensor(self.image_mean)) / torch.tensor(
            self.image_std
        )

        patch, merge = self.patch_size, self.merge_size
        rows, columns = height // patch, width // patch
        cut = pixels.reshape(rows // merge, merge, patch, columns // merge, merge, patch, 3)
        patches = cut.permute(0, 3, 1, 4, 6, 2, 5).reshape(rows * columns, 3, 1, patch * patch)
        return patches.expand(-1, -1, self.temporal_patch_size, -1).flatten(1), (rows, columns)

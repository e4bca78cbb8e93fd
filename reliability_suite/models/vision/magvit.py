"""The encoder of MAGVIT-v2, which turns an image into one 13-bit code per cell of 16 by 16 pixels."""

from collections.abc import Sequence
from typing import Literal

import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from reliability_suite.errors import ModelError
from reliability_suite.models.devices import strict_float32
from reliability_suite.models.vision.common import check_aspect_ratio, named_sequence, signed_pixels

BITS = 13
CELL = 16


def squared(image: Image.Image, side: int, fit: Literal["crop", "squash"]) -> Tensor:
    if fit == "crop":  # which resizes the whole image first
        check_aspect_ratio(*image.size)
    short = min(image.size)
    width, height = (side if fit == "squash" else side * length // short for length in image.size)
    left, top = round((width - side) / 2), round((height - side) / 2)
    resized = image.resize((width, height), Image.Resampling.BICUBIC)
    return signed_pixels(resized.crop((left, top, left + side, top + side)))


def _norm(channels: int) -> nn.GroupNorm:
    return nn.GroupNorm(32, channels, eps=1e-6)


class Residual(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.norm1, self.conv1 = _norm(before), nn.Conv2d(before, after, 3, padding=1)
        self.norm2, self.conv2 = _norm(after), nn.Conv2d(after, after, 3, padding=1)
        self.nin_shortcut = nn.Identity() if before == after else nn.Conv2d(before, after, 1)

    def forward(self, x: Tensor) -> Tensor:
        inner = self.conv1(functional.silu(self.norm1(x)))
        return self.nin_shortcut(x) + self.conv2(functional.silu(self.norm2(inner)))


class Halving(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels, channels, 3, stride=2)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(functional.pad(x, (0, 1, 0, 1)))


class CellAttention(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = _norm(channels)
        self.q, self.k, self.v, self.proj_out = (nn.Conv2d(channels, channels, 1) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm(x)
        query, key, value = (projection(normed).flatten(2).mT for projection in (self.q, self.k, self.v))
        return x + self.proj_out(functional.scaled_dot_product_attention(query, key, value).mT.reshape_as(x))


class MagvitEncoder(nn.Module):
    def __init__(self, first_width: int, levels: Sequence[Sequence[int]]) -> None:
        """`levels` has the width after each residual unit, level by level."""
        super().__init__()
        down, width = [], first_width
        for number, widths in enumerate(levels, start=1):
            units = nn.Sequential(*map(Residual, [width, *widths], widths))
            width = widths[-1]
            downsample = Halving(width) if number < len(levels) else nn.Identity()
            down.append(named_sequence(block=units, downsample=downsample))
        before, after = Residual(width, width), Residual(width, width)
        self.encoder = named_sequence(
            conv_in=nn.Conv2d(3, first_width, 3, padding=1),
            down=nn.Sequential(*down),
            mid=named_sequence(block_1=before, attn_1=CellAttention(width), block_2=after),
            norm_out=_norm(width),
            activation=nn.SiLU(),
            conv_out=nn.Conv2d(width, BITS, 3, padding=1),
            quant_conv=nn.Conv2d(BITS, BITS, 1),
        )

    def forward(self, pixels: Tensor) -> Tensor:
        """The codes of one image [3, R, R], row by row."""
        # Only signs survive, so TF32's rounding would change codes.
        with strict_float32():
            cells = self.encoder(pixels[None])[0].flatten(1).T
        if not cells.isfinite().all():
            raise ModelError("the image tokenizer's output is NaN or infinite; its weights are damaged")
        return ((cells > 0) * 2 ** torch.arange(BITS - 1, -1, -1, device=cells.device)).sum(1)

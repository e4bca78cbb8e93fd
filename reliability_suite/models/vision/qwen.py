"""The image processor and vision towers of Qwen2-VL and Qwen2.5-VL."""

import math
from typing import Annotated, Literal

import numpy as np
import torch
from PIL import Image
from pydantic import BaseModel, Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from reliability_suite.common.validation import StrictModel
from reliability_suite.models.decoder import GatedMLP, RMSNorm, rotate
from reliability_suite.models.vision.common import check_aspect_ratio, named_sequence

_EPS = 1e-6
_ROPE_THETA = 10_000.0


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
        mean, std = torch.tensor([self.image_mean, self.image_std])
        pixels = (torch.from_numpy(scaled).float() - mean) / std

        patch, merge = self.patch_size, self.merge_size
        rows, columns = height // patch, width // patch
        cut = pixels.reshape(rows // merge, merge, patch, columns // merge, merge, patch, 3)
        patches = cut.permute(0, 3, 1, 4, 6, 2, 5).reshape(rows * columns, 3, 1, patch * patch)
        return patches.expand(-1, -1, self.temporal_patch_size, -1).flatten(1), (rows, columns)


class _Shared(BaseModel):
    """Named as in `vision_config`, which may leave out the published model's values."""

    depth: PositiveInt = 32
    num_heads: PositiveInt = 16
    patch_size: PositiveInt = 14
    temporal_patch_size: PositiveInt = 2
    spatial_merge_size: PositiveInt = 2
    in_channels: Literal[3] = 3


class TowerConfig(_Shared):
    """Qwen2-VL's."""

    embed_dim: PositiveInt = 1280
    mlp_ratio: float = 4
    hidden_size: PositiveInt = 3584
    hidden_act: Literal["quick_gelu"] = "quick_gelu"

    @property
    def output_size(self) -> int:
        return self.hidden_size

    def norm(self) -> nn.Module:
        return nn.LayerNorm(self.embed_dim, eps=_EPS)

    def mlp(self) -> nn.Module:
        size, inner = self.embed_dim, int(self.embed_dim * self.mlp_ratio)
        return named_sequence(fc1=nn.Linear(size, inner), activation=QuickGelu(), fc2=nn.Linear(inner, size))

    def window_side(self, block: int) -> int | None:
        return None


class WindowedTowerConfig(_Shared):
    """Qwen2.5-VL's, in which `hidden_size` is the tower's own width."""

    hidden_size: PositiveInt = 1280
    intermediate_size: PositiveInt = 3420
    out_hidden_size: PositiveInt = 3584
    hidden_act: Literal["silu"] = "silu"
    window_size: Annotated[int, Field(ge=28)] = 112
    fullatt_block_indexes: tuple[int, ...] = (7, 15, 23, 31)

    @property
    def embed_dim(self) -> int:
        return self.hidden_size

    @property
    def output_size(self) -> int:
        return self.out_hidden_size

    def norm(self) -> nn.Module:
        return RMSNorm(self.hidden_size, _EPS)

    def mlp(self) -> nn.Module:
        return GatedMLP(self.hidden_size, self.intermediate_size, bias=True)

    def window_side(self, block: int) -> int | None:
        """In patches; None where the block attends over the whole image."""
        merge = self.spatial_merge_size
        side = merge * (self.window_size // (merge * self.patch_size))
        return None if block in self.fullatt_block_indexes else side


AnyTowerConfig = TowerConfig | WindowedTowerConfig


class PatchEmbedding(nn.Module):
    def __init__(self, config: AnyTowerConfig) -> None:
        super().__init__()
        kernel = (config.temporal_patch_size, config.patch_size, config.patch_size)
        self.proj = nn.Conv3d(config.in_channels, config.embed_dim, kernel, stride=kernel, bias=False)

    def forward(self, patches: Tensor) -> Tensor:
        return functional.linear(patches, self.proj.weight.flatten(1))


class TowerAttention(nn.Module):
    def __init__(self, config: AnyTowerConfig) -> None:
        super().__init__()
        self.heads = config.num_heads
        self.qkv = nn.Linear(config.embed_dim, 3 * config.embed_dim)
        self.proj = nn.Linear(config.embed_dim, config.embed_dim)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, windows: Tensor | None) -> Tensor:
        """`windows` [W, S] lists the patches of each window, padded with -1."""
        query, key, value = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        query, key = rotate(query, cos, sin), rotate(key, cos, sin)
        if windows is None:
            mixed = functional.scaled_dot_product_attention(query, key, value)
        else:
            real = windows >= 0
            query, key, value = (part.flatten(0, 1)[:, windows] for part in (query, key, value))
            by_window = functional.scaled_dot_product_attention(query, key, value, attn_mask=real[:, None, :])
            mixed = by_window[:, real][:, windows[real].argsort()].unflatten(0, (len(x), -1))
        return self.proj(mixed.transpose(1, 2).flatten(2))


class QuickGelu(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x * torch.sigmoid(1.702 * x)


class TowerBlock(nn.Module):
    def __init__(self, config: AnyTowerConfig) -> None:
        super().__init__()
        self.norm1 = config.norm()
        self.attn = TowerAttention(config)
        self.norm2 = config.norm()
        self.mlp = config.mlp()

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, windows: Tensor | None) -> Tensor:
        x = x + self.attn(self.norm1(x), cos, sin, windows)
        return x + self.mlp(self.norm2(x))


class Merger(nn.Module):
    def __init__(self, config: AnyTowerConfig) -> None:
        super().__init__()
        self.size = size = config.embed_dim * config.spatial_merge_size**2
        self.ln_q = config.norm()
        self.mlp = nn.Sequential(nn.Linear(size, size), nn.GELU(), nn.Linear(size, config.output_size))

    def forward(self, x: Tensor) -> Tensor:
        return self.mlp(self.ln_q(x).reshape(len(x), -1, self.size))


class QwenTower(nn.Module):
    def __init__(self, config: AnyTowerConfig) -> None:
        super().__init__()
        self.config = config
        self.patch_embed = PatchEmbedding(config)
        self.blocks = nn.ModuleList(TowerBlock(config) for _ in range(config.depth))
        self.merger = Merger(config)

    def forward(self, patches: Tensor, grid: tuple[int, int]) -> Tensor:
        """Image tokens [B, N / 4, H] for the patches [B, N, values] of images that share one grid."""
        coordinates = self._coordinates(grid).to(patches.device)
        angles = self._angles(coordinates)
        cos, sin = angles.cos(), angles.sin()
        x = self.patch_embed(patches)
        sides = [self.config.window_side(index) for index in range(len(self.blocks))]
        windows = {side: _windows(coordinates, grid, side) for side in set(sides) if side}
        for block, side in zip(self.blocks, sides, strict=True):
            x = block(x, cos, sin, windows[side] if side else None)
        return self.merger(x)

    def _coordinates(self, grid: tuple[int, int]) -> Tensor:
        """The row and column [N, 2] of each patch, in the order that the processor cuts them."""
        rows, columns = grid
        merge = self.config.spatial_merge_size
        in_rows = torch.cartesian_prod(torch.arange(rows), torch.arange(columns))
        in_squares = in_rows.reshape(rows // merge, merge, columns // merge, merge, 2).transpose(1, 2)
        return in_squares.reshape(-1, 2)

    def _angles(self, coordinates: Tensor) -> Tensor:
        count = self.config.embed_dim // self.config.num_heads // 4
        frequencies = 1 / _ROPE_THETA ** (torch.arange(count, device=coordinates.device).float() / count)
        return (coordinates[..., None] * frequencies).flatten(1)


def _windows(coordinates: Tensor, grid: tuple[int, int], side: int) -> Tensor:
    """The patches [W, side * side] of each square, from the top left; -1 past the image's edge."""
    down, across = (-(-count // side) for count in grid)
    layout = coordinates.new_full((down * side, across * side), -1)
    layout[coordinates.unbind(1)] = torch.arange(len(coordinates), device=coordinates.device)
    return layout.reshape(down, side, across, side).transpose(1, 2).reshape(down * across, -1)

"""Qwen2-VL's vision tower, with the merger that joins neighbouring patches into one token."""

from typing import Literal

import torch
from pydantic import BaseModel, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from reliability_suite.models.decoder import rotate

_EPS = 1e-6
_ROPE_THETA = 10_000.0


class TowerConfig(BaseModel):
    """Named as in `vision_config`, which may leave out the published model's values."""

    depth: PositiveInt = 32
    embed_dim: PositiveInt = 1280
    num_heads: PositiveInt = 16
    mlp_ratio: float = 4
    hidden_size: PositiveInt = 3584
    patch_size: PositiveInt = 14
    temporal_patch_size: PositiveInt = 2
    spatial_merge_size: PositiveInt = 2
    hidden_act: Literal["quick_gelu"] = "quick_gelu"
    in_channels: Literal[3] = 3


class PatchEmbedding(nn.Module):
    def __init__(self, config: TowerConfig) -> None:
        super().__init__()
        kernel = (config.temporal_patch_size, config.patch_size, config.patch_size)
        self.proj = nn.Conv3d(config.in_channels, config.embed_dim, kernel, stride=kernel, bias=False)

    def forward(self, patches: Tensor) -> Tensor:
        return functional.linear(patches, self.proj.weight.flatten(1))


class TowerAttention(nn.Module):
    def __init__(self, config: TowerConfig) -> None:
        super().__init__()
        self.heads = config.num_heads
        self.qkv = nn.Linear(config.embed_dim, 3 * config.embed_dim)
        self.proj = nn.Linear(config.embed_dim, config.embed_dim)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        query, key, value = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        query, key = (rotate(part.float(), cos, sin).to(x.dtype) for part in (query, key))
        return self.proj(
            functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        )


class TowerMLP(nn.Module):
    def __init__(self, config: TowerConfig) -> None:
        super().__init__()
        inner_size = int(config.embed_dim * config.mlp_ratio)
        self.fc1 = nn.Linear(config.embed_dim, inner_size)
        self.fc2 = nn.Linear(inner_size, config.embed_dim)

    def forward(self, x: Tensor) -> Tensor:
        x = self.fc1(x)
        return self.fc2(x * torch.sigmoid(1.702 * x))


class TowerBlock(nn.Module):
    def __init__(self, config: TowerConfig) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(config.embed_dim, eps=_EPS)
        self.attn = TowerAttention(config)
        self.norm2 = nn.LayerNorm(config.embed_dim, eps=_EPS)
        self.mlp = TowerMLP(config)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        x = x + self.attn(self.norm1(x), cos, sin)
        return x + self.mlp(self.norm2(x))


class Merger(nn.Module):
    def __init__(self, config: TowerConfig) -> None:
        super().__init__()
        self.size = config.embed_dim * config.spatial_merge_size**2
        self.ln_q = nn.LayerNorm(config.embed_dim, eps=_EPS)
        self.mlp = nn.Sequential(
            nn.Linear(self.size, self.size), nn.GELU(), nn.Linear(self.size, config.hidden_size)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.mlp(self.ln_q(x).reshape(len(x), -1, self.size))


class QwenTower(nn.Module):
    def __init__(self, config: TowerConfig) -> None:
        super().__init__()
        self.config = config
        self.patch_embed = PatchEmbedding(config)
        self.blocks = nn.ModuleList(TowerBlock(config) for _ in range(config.depth))
        self.merger = Merger(config)

    def forward(self, patches: Tensor, grid: tuple[int, int]) -> Tensor:
        """Image tokens [B, N / 4, H] for the patches [B, N, values] of images that share one grid."""
        angles = self._angles(self._coordinates(grid).to(patches.device))
        cos, sin = angles.cos(), angles.sin()
        x = self.patch_embed(patches)
        for block in self.blocks:
            x = block(x, cos, sin)
        return self.merger(x)

    def _coordinates(self, grid: tuple[int, int]) -> Tensor:
        """The row and column [N, 2] of each patch, in the order that the processor cuts them."""
        rows, columns = grid
        merge = self.config.spatial_merge_size
        in_rows = torch.cartesian_prod(torch.arange(rows), torch.arange(columns))
        return (
            in_rows.reshape(rows // merge, merge, columns // merge, merge, 2).transpose(1, 2).reshape(-1, 2)
        )

    def _angles(self, coordinates: Tensor) -> Tensor:
        count = self.config.embed_dim // self.config.num_heads // 4
        frequencies = 1 / _ROPE_THETA ** (torch.arange(count, device=coordinates.device).float() / count)
        return (coordinates[..., None] * frequencies).flatten(1)

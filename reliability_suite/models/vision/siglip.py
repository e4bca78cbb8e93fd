"""SigLIP's vision tower as LLaVA uses it: every stored layer, and no final norm."""

from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional

from reliability_suite.models.devices import strict_float32
from reliability_suite.models.vision.common import named_sequence

VIEW_SIDE = 384
PATCH_SIDE = 14
PATCHES_PER_SIDE = VIEW_SIDE // PATCH_SIDE
HEADS = 16
_EPS = 1e-6


class SiglipSizes(NamedTuple):
    """No config has these; they are read off the weights."""

    width: int
    inner_width: int
    layers: int


class SiglipAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (nn.Linear(width, width) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = (
            projection(x).unflatten(-1, (HEADS, -1)).transpose(1, 2)
            for projection in (self.q_proj, self.k_proj, self.v_proj)
        )
        mixed = functional.scaled_dot_product_attention(query, key, value)
        return self.out_proj(mixed.transpose(1, 2).flatten(2))


class SiglipLayer(nn.Module):
    def __init__(self, sizes: SiglipSizes) -> None:
        super().__init__()
        self.layer_norm1, self.layer_norm2 = (nn.LayerNorm(sizes.width, eps=_EPS) for _ in range(2))
        self.self_attn = SiglipAttention(sizes.width)
        up, down = nn.Linear(sizes.width, sizes.inner_width), nn.Linear(sizes.inner_width, sizes.width)
        self.mlp = named_sequence(fc1=up, activation=nn.GELU("tanh"), fc2=down)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.self_attn(self.layer_norm1(x))
        return x + self.mlp(self.layer_norm2(x))


class SiglipEmbeddings(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.patch_embedding = nn.Conv2d(3, width, PATCH_SIDE, stride=PATCH_SIDE)
        self.position_embedding = nn.Embedding(PATCHES_PER_SIDE**2, width)

    def forward(self, views: Tensor) -> Tensor:
        return self.patch_embedding(views).flatten(2).transpose(1, 2) + self.position_embedding.weight


class SiglipTower(nn.Module):
    def __init__(self, sizes: SiglipSizes) -> None:
        super().__init__()
        self.embeddings = SiglipEmbeddings(sizes.width)
        layers = nn.Sequential(*(SiglipLayer(sizes) for _ in range(sizes.layers)))
        self.encoder = named_sequence(layers=layers)

    def forward(self, views: Tensor) -> Tensor:
        """Features [V, 729, width] for views [V, 3, 384, 384]."""
        with strict_float32():  # cuDNN's default is TF32
            return self.encoder(self.embeddings(views))

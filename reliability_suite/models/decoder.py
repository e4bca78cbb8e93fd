"""The decoder that the masked-diffusion families share: a Llama or Qwen2 with no causal mask."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import torch
from pydantic import BaseModel, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional

KeysAndValues = tuple[Tensor, Tensor]  # each [B, key heads, N, head_size]
Rope = tuple[Tensor, Tensor]  # cosines and sines, each [B, 1, N, head_size / 2]

_TILE, _TILE_STEP = 2**18, 128  # numbers in a tile of the feed-forward layer, and channels


class DecoderSizes(BaseModel):
    """Of any decoder, named as in config.json."""

    vocab_size: PositiveInt
    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    num_hidden_layers: PositiveInt
    num_attention_heads: PositiveInt
    num_key_value_heads: PositiveInt
    head_dim: PositiveInt | None = None

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads


class DecoderConfig(DecoderSizes):
    """A value that the code below would not honour is refused."""

    rms_norm_eps: PositiveFloat
    rope_theta: PositiveFloat
    max_position_embeddings: PositiveInt
    qkv_bias: bool
    mrope_section: tuple[int, int, int] | None = None
    rope_full_precision: bool = False
    hidden_act: Literal["silu"] = "silu"
    rope_scaling: None = None
    use_sliding_window: Literal[False] = False
    tie_word_embeddings: Literal[False] = False

    @model_validator(mode="before")
    @classmethod
    def _as_transformers_5_saves_it(cls, values: dict[str, Any]) -> dict[str, Any]:
        rope = values.get("rope_parameters")
        if not isinstance(rope, dict):
            return values
        if rope.get("rope_type", "default") != "default":
            raise ValueError(f"rope_parameters: the rope_type {rope['rope_type']!r} is not supported")
        return values | rope

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        ragged = self.head_dim is None and self.hidden_size % self.num_attention_heads
        if ragged or self.head_size % 2 or self.num_attention_heads % self.num_key_value_heads:
            raise ValueError("the width and the numbers of heads do not divide each other")
        if self.mrope_section and 2 * sum(self.mrope_section) != self.head_size:
            raise ValueError(f"mrope_section must sum to {self.head_size // 2}, half the size of a head")
        return self


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Rotary positions, pairing each channel of the first half with its twin in the second."""
    first, second = x.to(cos.dtype).chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1).to(x.dtype)


class RMSNorm(nn.Module):
    """Casts back before the weight applies, as the published models do and nn.RMSNorm does not."""

    def __init__(self, size: int, eps: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(size))
        self.eps = eps

    def forward(self, x: Tensor) -> Tensor:
        return self.weight * functional.rms_norm(x.float(), x.shape[-1:], eps=self.eps).to(x.dtype)


class GatedMLP(nn.Module):
    def __init__(self, size: int, inner_size: int, *, bias: bool = False) -> None:
        super().__init__()
        self.gate_proj = nn.Linear(size, inner_size, bias=bias)
        self.up_proj = nn.Linear(size, inner_size, bias=bias)
        self.down_proj = nn.Linear(inner_size, size, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        width = max(_TILE * x.shape[-1] // x.numel(), x.shape[-1] // 4, _TILE_STEP) // _TILE_STEP * _TILE_STEP
        # In half precision, each tile's sum would be rounded.
        suits = x.is_cpu and x.dtype == torch.float32 and not torch.is_grad_enabled()
        if suits and self.up_proj.bias is None and 2 * width <= self.up_proj.out_features:
            return self._in_tiles(x.flatten(0, -2), width).view(x.shape)
        return self.down_proj(functional.silu(self.gate_proj(x)) * self.up_proj(x))

    def _in_tiles(self, x: Tensor, width: int) -> Tensor:
        """So many inner channels at a time, which then stay in the processor's cache."""
        result = torch.zeros_like(x)
        weights = self.gate_proj.weight, self.up_proj.weight, self.down_proj.weight.T
        for gate, up, down in zip(*(weight.split(width) for weight in weights), strict=True):
            result.addmm_(functional.silu(x @ gate.T, inplace=True).mul_(x @ up.T), down)
        return result


class Attention(nn.Module):
    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        self.head_size = config.head_size
        self.group_size = config.num_attention_heads // config.num_key_value_heads
        query_size = config.num_attention_heads * config.head_size
        key_size = config.num_key_value_heads * config.head_size
        self.q_proj = nn.Linear(config.hidden_size, query_size, bias=config.qkv_bias)
        self.k_proj = nn.Linear(config.hidden_size, key_size, bias=config.qkv_bias)
        self.v_proj = nn.Linear(config.hidden_size, key_size, bias=config.qkv_bias)
        self.o_proj = nn.Linear(query_size, config.hidden_size, bias=False)

    def forward(
        self, x: Tensor, rope: Rope, attention_mask: Tensor | None, past: KeysAndValues | None, wanted: slice
    ) -> tuple[Tensor, KeysAndValues]:
        query, key, value = (
            projection(inputs).unflatten(-1, (-1, self.head_size)).transpose(1, 2)  # [B, heads, N, head_size]
            for projection, inputs in ((self.q_proj, x[:, wanted]), (self.k_proj, x), (self.v_proj, x))
        )
        cos, sin = rope
        query, key = rotate(query, cos[:, :, wanted], sin[:, :, wanted]), rotate(key, cos, sin)
        own = key, value
        if past is not None:
            for cached, new in zip(past, own, strict=True):
                cached[:, :, -x.shape[1] :] = new
            key, value = past
        # Heads that share keys are laid end to end, so no key is copied. enable_gqa, together with a mask,
        # can force CUDA onto the unfused kernel.
        grouped = query.reshape(len(x), key.shape[1], -1, self.head_size)
        mixed = functional.scaled_dot_product_attention(grouped, key, value, attn_mask=attention_mask)
        return self.o_proj(mixed.reshape(query.shape).transpose(1, 2).flatten(2)), own


class Layer(nn.Module):
    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        self.input_layernorm = RMSNorm(config.hidden_size, config.rms_norm_eps)
        self.self_attn = Attention(config)
        self.post_attention_layernorm = RMSNorm(config.hidden_size, config.rms_norm_eps)
        self.mlp = GatedMLP(config.hidden_size, config.intermediate_size)

    def forward(
        self, x: Tensor, rope: Rope, attention_mask: Tensor | None, past: KeysAndValues | None, wanted: slice
    ) -> tuple[Tensor, KeysAndValues]:
        mixed, own = self.self_attn(self.input_layernorm(x), rope, attention_mask, past, wanted)
        x = x[:, wanted] + mixed
        return x + self.mlp(self.post_attention_layernorm(x)), own


class Decoder(nn.Module):
    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        self.config = config
        self.embed_tokens = nn.Embedding(config.vocab_size, config.hidden_size)
        self.layers = nn.ModuleList(Layer(config) for _ in range(config.num_hidden_layers))
        self.norm = RMSNorm(config.hidden_size, config.rms_norm_eps)

    def forward(
        self,
        embeddings: Tensor,
        positions: Tensor,
        attention_mask: Tensor | None = None,
        past: Sequence[KeysAndValues] | None = None,
        kv_out: list[KeysAndValues] | None = None,
        last: int | None = None,
    ) -> Tensor:
        """Final states for embeddings [B, N, H] at positions [B, N, 3], or for only the `last` of them.

        They also attend to each layer's `past`, whose final N columns are room for their own keys and values.
        `attention_mask` [B, keys] hides padding. Each layer's own keys and values are added to `kv_out`.
        """
        angles = self._angles(positions)[:, None]
        precision = torch.float32 if self.config.rope_full_precision else embeddings.dtype
        rope = angles.cos().to(precision), angles.sin().to(precision)
        mask = None if attention_mask is None else attention_mask[:, None, None, :]
        x = embeddings
        for index, layer in enumerate(self.layers):
            wanted = slice(-last, None) if last and index == len(self.layers) - 1 else slice(None)
            x, own = layer(x, rope, mask, past[index] if past else None, wanted)
            if kv_out is not None:
                kv_out.append(own)
        return self.norm(x)

    def _angles(self, positions: Tensor) -> Tensor:
        """Each frequency turns with one of the three axes: time, height or width."""
        size = self.config.head_size
        exponents = torch.arange(0, size, 2, device=positions.device).float() / size
        sections = self.config.mrope_section or (size // 2, 0, 0)
        per_frequency = [
            positions[..., axis, None].expand(-1, -1, count) for axis, count in enumerate(sections)
        ]
        return torch.cat(per_frequency, dim=-1).float() * (1 / self.config.rope_theta**exponents)

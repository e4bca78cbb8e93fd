"""A batch of prompts as a `Denoiser`, with or without a KV cache of the prompts."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from reliability_suite.models.decoder import Attention, Decoder, KeysAndValues, rotate
from reliability_suite.models.hooks import AttentionReport, NetworkBatch


class Prompt(NamedTuple):
    embeddings: Tensor  # [P, H]
    positions: Tensor  # [P, 3]
    image: range  # its places among them


class PromptBatch(NetworkBatch):
    """Full attention, so the window is the whole reply. Prompts are padded on the left to touch it."""

    def __init__(
        self,
        decoder: Decoder,
        head: Callable[[Tensor], Tensor],
        prompts: Sequence[Prompt],
        length: int,
        mask_id: int,
        *,
        shifted: bool,
    ) -> None:
        self.decoder, self._head, self.length, self.shift = decoder, head, length, int(shifted)
        self.prompts, self.mask_id = prompts, mask_id
        embeddings, positions, _ = map(list, zip(*prompts, strict=True))
        self._embeddings = pad_sequence(embeddings, batch_first=True, padding_side="left")
        device = self._embeddings.device
        self.sizes, self.rows = decoder.config, torch.arange(len(prompts), device=device)

        before = pad_sequence(positions, batch_first=True, padding_side="left").to(device)
        response = before.amax((1, 2), keepdim=True) + 1 + torch.arange(length, device=device)[:, None]
        self._positions = torch.cat([before, response.expand(-1, -1, 3)], dim=1)

        padding = [before.shape[1] - len(prompt.positions) for prompt in prompts]
        columns = torch.arange(self._positions.shape[1], device=device)
        self._mask = columns >= torch.tensor(padding, device=device)[:, None] if any(padding) else None

        self._past: list[KeysAndValues] = []
        self._narrowed: tuple[list[int], list[KeysAndValues]] = [], []
        self._last_cached = self._embeddings[:, :0]

    def states(self, window: Tensor, start: int, rows: Tensor) -> Tensor:
        embeddings = torch.cat([self._embeddings[rows], self.decoder.embed_tokens(window)], dim=1)
        mask = None if self._mask is None else self._mask[rows]
        past = self._past_of(rows)
        states = self.decoder(embeddings, self._positions[rows], mask, past, last=self.length + 1)
        states = torch.cat([self._last_cached[rows], states], dim=1)
        end = states.shape[1] - self.shift
        return states[:, end - self.length : end]

    def head(self, states: Tensor) -> Tensor:
        return self._head(states)

    @property
    def layers(self) -> Sequence[nn.Module]:
        return list(self.decoder.layers)

    def as_states(self, hidden: Tensor) -> Tensor:
        return self.decoder.norm(hidden)

    def computes(self, position: int) -> bool:
        return position < self.length and self.length + self.shift - position <= self._positions.shape[1]

    def watching(self, layer: int, rows: Tensor, report: AttentionReport) -> AbstractContextManager[object]:
        """The fused attention runs unchanged, and the reply's scores are computed beside it."""

        def observe(module: Attention, inputs: Any, output: Any) -> None:
            (x, (cos, sin), mask, *_), (_, (keys, _)) = inputs, output
            predicting = slice(-self.length - self.shift, x.shape[1] - self.shift)
            queries = module.q_proj(x[:, predicting]).unflatten(-1, (-1, module.head_size)).transpose(1, 2)
            queries = rotate(queries, cos[:, :, predicting], sin[:, :, predicting])
            for index, row in enumerate(rows.tolist()):  # one at a time: each takes heads * L * N numbers
                own_keys = keys[index].float().repeat_interleave(module.group_size, dim=0)
                scores = queries[index].float() @ own_keys.mT / module.head_size**0.5
                if mask is not None:
                    scores = scores.masked_fill(~mask[index], -torch.inf)
                _, positions, image = self.prompts[row]
                own = scores.softmax(-1).mean(0)[:, -len(positions) - self.length :]  # without the padding
                report(row, own[:, image.start : image.stop])

        return self.layers[layer].get_submodule("self_attn").register_forward_hook(observe)

    def _past_of(self, rows: Tensor) -> list[KeysAndValues]:
        """The cache without the rows that have no work. It is copied only when those change."""
        if not self._past or len(rows) == len(self._embeddings):
            return self._past
        if self._narrowed[0] != (wanted := rows.tolist()):
            self._narrowed = wanted, [(keys[wanted], values[wanted]) for keys, values in self._past]
        return self._narrowed[1]

    def _cache(self, embeddings: Tensor, kept: int) -> None:
        """For a family's `prefill`: read `embeddings`, and never compute the first `kept` columns again."""
        width = embeddings.shape[1]
        mask = None if self._mask is None else self._mask[:, :width]
        layers: list[KeysAndValues] = []
        states = self.decoder(
            embeddings, self._positions[:, :width], mask, kv_out=layers, last=width - kept + 1
        )
        room = (0, 0, 0, self._positions.shape[1] - width)
        while layers:  # so that only one layer's are held twice
            keys, values = layers.pop(0)
            self._past.append((functional.pad(keys, room), functional.pad(values, room)))
        self._last_cached = states[:, :1].clone()
        self._embeddings, self._positions = self._embeddings[:, kept:].clone(), self._positions[:, kept:]

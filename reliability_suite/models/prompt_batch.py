"""A batch of prompts as a `Denoiser`, with or without a KV cache of the prompts."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from reliability_suite.models.decoder import Decoder, KeysAndValues
from reliability_suite.sampling.loop import Denoiser


class Prompt(NamedTuple):
    embeddings: Tensor  # [P, H]
    positions: Tensor  # [P, 3]
    image: range  # its places among them


class PromptBatch(Denoiser):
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

    def computes(self, position: int) -> bool:
        """Whether each pass computes the state that predicts `position`, rather than a cache holding it."""
        return position < self.length and -self.column(position) <= self._positions.shape[1]

    def column(self, position: int) -> int:
        """Where, counted from the end of the decoder's input, the state that predicts `position` lies."""
        return position - self.length - self.shift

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

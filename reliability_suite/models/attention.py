"""Recording how much each response position attends to the image."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from reliability_suite.models.decoder import Attention, rotate
from reliability_suite.models.prompt_batch import PromptBatch
from reliability_suite.sampling.loop import Denoiser
from reliability_suite.sampling.trace import AttentionFigures, LayerAttention


class AttentionWatcher(Denoiser):
    """A batch without a prefix cache, watched at some layers. Its fused attention runs unchanged."""

    def __init__(self, batch: PromptBatch, layers: Sequence[int], mask_id: int) -> None:
        self._batch, self._layers, self._mask_id = batch, layers, mask_id
        prompts, length = batch.prompts, batch.length
        # Prompts end together, so the image's columns count back from the last.
        self._images = [
            slice(one.image.start - len(one.positions) - length, one.image.stop - len(one.positions) - length)
            for one in prompts
        ]
        shape, device = (
            (len(prompts), len(layers), length, len(AttentionFigures._fields)),
            prompts[0].embeddings.device,
        )
        self._now, self._at_commit, self._total = (torch.zeros(shape, device=device) for _ in range(3))
        self._passes = torch.zeros(len(prompts), device=device)
        self._rows: list[int] = []

    @contextmanager
    def attached(self) -> Iterator[None]:
        with ExitStack() as hooks:
            for slot, layer in enumerate(self._layers):
                module = self._batch.decoder.get_submodule(f"layers.{layer}.self_attn")
                hooks.enter_context(module.register_forward_hook(partial(self._observe, slot)))
            yield

    def states(self, canvas: Tensor, rows: Tensor) -> Tensor:
        self._rows = rows.tolist()
        states = self._batch.states(canvas, rows)
        # A position commits in the last pass that finds it open.
        is_open = (canvas == self._mask_id)[:, None, :, None]
        self._at_commit[rows] = torch.where(is_open, self._now[rows], self._at_commit[rows])
        self._total[rows] += self._now[rows]
        self._passes[rows] += 1
        return states

    def head(self, states: Tensor) -> Tensor:
        return self._batch.head(states)

    def of_row(self, row: int) -> list[LayerAttention]:
        both = zip(
            self._layers,
            self._at_commit[row].tolist(),
            (self._total[row] / self._passes[row]).tolist(),
            strict=True,
        )
        return [
            LayerAttention(layer=layer, at_commit=at_commit, over_steps=mean)
            for layer, at_commit, mean in both
        ]

    def _observe(
        self, slot: int, module: Attention, inputs: tuple[Any, ...], output: tuple[Any, ...]
    ) -> None:
        (x, cos, sin, visible, _), (_, (keys, _)) = inputs, output
        predicting = slice(-self._batch.length - self._batch.shift, x.shape[1] - self._batch.shift)
        queries = module.q_proj(x[:, predicting]).unflatten(-1, (-1, module.head_size)).transpose(1, 2)
        queries = rotate(queries, cos[:, :, predicting], sin[:, :, predicting])
        for index, row in enumerate(self._rows):  # one at a time, since each takes heads * L * N numbers
            own_keys = keys[index].float().repeat_interleave(module.group_size, dim=0)
            scores = queries[index].float() @ own_keys.mT / module.head_size**0.5
            if visible is not None:
                scores = scores.masked_fill(~visible[index], -torch.inf)
            on_image = scores.softmax(-1).mean(0)[:, self._images[row]]
            shares = on_image / on_image.sum(-1, keepdim=True).clamp(min=torch.finfo().tiny)
            figures = (on_image.mean(-1), on_image.amax(-1), torch.special.entr(shares).sum(-1))
            self._now[row, slot] = torch.stack(figures, dim=-1)

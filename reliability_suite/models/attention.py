"""Recording how much each response position attends to the image."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor

from reliability_suite.models.decoder import Attention, rotate
from reliability_suite.models.prompt_batch import PromptBatch
from reliability_suite.sampling import Trace
from reliability_suite.sampling.loop import DenoiserWrapper
from reliability_suite.sampling.trace import AttentionFigures, LayerAttention


class AttentionWatcher(DenoiserWrapper):
    """A batch without a prefix cache, watched at some layers. Its fused attention runs unchanged."""

    def __init__(self, batch: PromptBatch, layers: Sequence[int]) -> None:
        super().__init__(batch)
        self._batch, self._layers = batch, layers
        prompts, length = batch.prompts, batch.length
        # Prompts end together, so the image's columns count back from the last.
        self._images = [
            slice(image.start - len(positions) - length, image.stop - len(positions) - length)
            for _, positions, image in prompts
        ]
        shape = len(prompts), len(layers), length, len(AttentionFigures._fields)
        device = prompts[0].embeddings.device
        self._now, self._at_commit, self._total = (torch.zeros(shape, device=device) for _ in range(3))
        self._passes = torch.zeros(len(prompts), device=device)
        self._rows: list[int] = []

    def states(self, window: Tensor, start: int, rows: Tensor) -> Tensor:
        self._rows = rows.tolist()
        with ExitStack() as hooks:
            for slot, layer in enumerate(self._layers):
                module = self._batch.decoder.get_submodule(f"layers.{layer}.self_attn")
                hooks.enter_context(module.register_forward_hook(partial(self._observe, slot)))
            states = self.inner.states(window, start, rows)
        # A position commits in the last pass that finds it open.
        is_open = (window == self._batch.mask_id)[:, None, :, None]
        self._at_commit[rows] = torch.where(is_open, self._now[rows], self._at_commit[rows])
        self._total[rows] += self._now[rows]
        self._passes[rows] += 1
        return states

    def annotate(self, trace: Trace, row: int) -> Trace:
        means = (self._total[row] / self._passes[row]).tolist()
        attention = [
            LayerAttention(layer=layer, at_commit=at_commit, over_steps=mean)
            for layer, at_commit, mean in zip(self._layers, self._at_commit[row].tolist(), means, strict=True)
        ]
        return trace.model_copy(update={"attention": attention})

    def _observe(
        self, slot: int, module: Attention, inputs: tuple[Any, ...], output: tuple[Any, ...]
    ) -> None:
        (x, (cos, sin), mask, *_), (_, (keys, _)) = inputs, output
        predicting = slice(-self._batch.length - self._batch.shift, x.shape[1] - self._batch.shift)
        queries = module.q_proj(x[:, predicting]).unflatten(-1, (-1, module.head_size)).transpose(1, 2)
        queries = rotate(queries, cos[:, :, predicting], sin[:, :, predicting])
        for index, row in enumerate(self._rows):  # one at a time, since each takes heads * L * N numbers
            own_keys = keys[index].float().repeat_interleave(module.group_size, dim=0)
            scores = queries[index].float() @ own_keys.mT / module.head_size**0.5
            if mask is not None:
                scores = scores.masked_fill(~mask[index], -torch.inf)
            on_image = scores.softmax(-1).mean(0)[:, self._images[row]]
            shares = on_image / on_image.sum(-1, keepdim=True).clamp(min=torch.finfo().tiny)
            figures = (on_image.mean(-1), on_image.amax(-1), torch.special.entr(shares).sum(-1))
            self._now[row, slot] = torch.stack(figures, dim=-1)

"""Hooks on the attention heads: to steer their outputs, to read them, and to see where they look."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from reliability_suite.models.decoder import Attention, rotate
from reliability_suite.models.prompt_batch import PromptBatch
from reliability_suite.models.steering import Steering
from reliability_suite.sampling import Trace
from reliability_suite.sampling.loop import Denoiser, DenoiserWrapper
from reliability_suite.sampling.trace import AttentionFigures, LayerAttention, Steered


@contextmanager
def editing(
    batch: PromptBatch, position: int, layers: Iterable[int], edit: Callable[[int, Tensor], Tensor]
) -> Iterator[None]:
    """Replace the heads' outputs [R, H] in the state that predicts `position` by `edit(layer, outputs)`."""
    column = batch.column(position)

    def hook(layer: int, module: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        (outputs,) = inputs
        return outputs.select_scatter(edit(layer, outputs[:, column]), 1, column)

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(_projection(batch, layer).register_forward_pre_hook(partial(hook, layer)))
        yield


def _projection(batch: PromptBatch, layer: int) -> nn.Linear:
    return cast(nn.Linear, batch.decoder.get_submodule(f"layers.{layer}.self_attn.o_proj"))


class SteeredBatch(DenoiserWrapper):
    """Steers a row for as long as its position is masked. `inner` is the batch, or something around it."""

    def __init__(self, inner: Denoiser, batch: PromptBatch, steering: Steering) -> None:
        super().__init__(inner)
        self._batch, self._position = batch, steering.plan.position
        edits = steering.edits(batch.decoder.config)
        self._edits = {layer: edit.to(_projection(batch, layer).weight) for layer, edit in edits.items()}
        self._passes = torch.zeros(len(batch.prompts), dtype=torch.long)

    def states(self, window: Tensor, start: int, rows: Tensor) -> Tensor:
        column = self._position - start
        masked = window[:, column : column + 1] == self._batch.mask_id
        if not (self._edits and column >= 0 and self._batch.computes(self._position) and masked.any()):
            return self.inner.states(window, start, rows)
        self._passes[rows.cpu()] += masked[:, 0].cpu()

        def steer(layer: int, outputs: Tensor) -> Tensor:
            return outputs + masked.to(outputs) * self._edits[layer]

        with editing(self._batch, self._position, self._edits, steer):
            return self.inner.states(window, start, rows)

    def annotate(self, trace: Trace, row: int) -> Trace:
        return trace.model_copy(update={"steered": Steered(self._position, int(self._passes[row]))})


class HeadReadings(NamedTuple):
    """Both are [reply, layer, head, head size], in float32 on the CPU."""

    outputs: Tensor
    gradients: Tensor  # of the margin


def margins(batch: PromptBatch, position: int, yes: Sequence[int], no: Sequence[int]) -> Tensor:
    """Each reply's margin [B] at `position`, while the whole reply is masked."""
    device = batch.prompts[0].embeddings.device
    canvas = torch.full((len(batch.prompts), batch.length), batch.mask_id, device=device)
    rows = torch.arange(len(canvas), device=device)
    logits = batch.head(batch.states(canvas, 0, rows)[:, position]).float()
    return logits[:, no].logsumexp(-1) - logits[:, yes].logsumexp(-1)


def read_heads(batch: PromptBatch, position: int, yes: Sequence[int], no: Sequence[int]) -> HeadReadings:
    """The gradient is taken for a zero that is added to the outputs, so none is computed for a weight."""
    config = batch.decoder.config
    outputs, zeros = [], []
    batch.prefill()

    def tap(layer: int, output: Tensor) -> Tensor:
        outputs.append(output.detach().clone())
        zeros.append(torch.zeros_like(output, requires_grad=True))
        return output + zeros[-1]

    with torch.enable_grad(), editing(batch, position, range(config.num_hidden_layers), tap):
        gradients = torch.autograd.grad(margins(batch, position, yes, no).sum(), zeros)
    stacked = (torch.stack([layer.float().cpu() for layer in part], dim=1) for part in (outputs, gradients))
    return HeadReadings(*(part.unflatten(-1, (-1, config.head_size)) for part in stacked))


class AttentionWatcher(DenoiserWrapper):
    """Records how much each position attends to the image. The fused attention runs unchanged."""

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

    def _observe(self, slot: int, module: Attention, inputs: Any, output: Any) -> None:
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

"""Hooks on the attention heads: to steer their outputs, to read them, and to see where they look."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from reliability_suite.models.decoder import DecoderSizes
from reliability_suite.models.steering import Steering
from reliability_suite.sampling import Trace
from reliability_suite.sampling.loop import Denoiser, DenoiserWrapper
from reliability_suite.sampling.trace import AttentionFigures, LayerAttention, Steered

# Takes a row, and how much each position of its window attends to each of its image's tokens [W, N].
AttentionReport = Callable[[int, Tensor], None]


class Place(NamedTuple):
    """Where one position of the reply lies in each row's window. All are [R]."""

    inside: Tensor  # if not, the others are some place that exists
    in_window: Tensor
    column: Tensor  # of the state that predicts it, counted from the end of the decoder's input


class NetworkBatch(Denoiser):
    """A denoiser whose layers can be hooked. The decoder's input always ends with the window."""

    sizes: DecoderSizes
    rows: Tensor  # all of them
    length: int  # of the canvas
    mask_id: int
    shift: int  # 1 if the state before a position predicts it

    @property
    @abstractmethod
    def layers(self) -> Sequence[nn.Module]:
        """Each has a `self_attn.o_proj`."""

    @abstractmethod
    def as_states(self, hidden: Tensor) -> Tensor:
        """What `states` would give if the decoder ended with these outputs of a layer."""

    @abstractmethod
    def watching(self, layer: int, rows: Tensor, report: AttentionReport) -> AbstractContextManager[object]:
        """Report a layer's attention, averaged over its heads, in a pass over these rows."""

    def computes(self, position: int) -> bool:
        """Whether a pass computes the state that predicts `position`, rather than a cache holding it."""
        return True

    def place(self, position: int, window: Tensor, start: int, rows: Tensor) -> Place:
        offsets = rows.new_tensor(self.block_offsets)[rows] if self.block_offsets else torch.zeros_like(rows)
        wanted, width = offsets + position - start, window.shape[1]
        index = wanted.clamp(0, width - 1)
        return Place(index == wanted, index, index - width - self.shift)


def each_row(values: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
    """The subscript that takes one column [R] from each row of `values`."""
    return torch.arange(len(values), device=values.device), index.to(values.device)


@contextmanager
def editing(
    batch: NetworkBatch, place: Place, layers: Iterable[int], edit: Callable[[int, Tensor], Tensor]
) -> Iterator[None]:
    """Replace the heads' outputs [R, H] in the state that predicts a place by `edit(layer, outputs)`."""

    def hook(layer: int, module: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        (outputs,) = inputs
        at = each_row(outputs, place.column)
        return outputs.index_put(at, edit(layer, outputs[at]))

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(_projection(batch, layer).register_forward_pre_hook(partial(hook, layer)))
        yield


def _projection(batch: NetworkBatch, layer: int) -> nn.Linear:
    return cast(nn.Linear, batch.layers[layer].get_submodule("self_attn.o_proj"))


class SteeredBatch(DenoiserWrapper):
    """Steers a row for as long as its position is masked. `inner` is the batch, or something around it."""

    def __init__(self, inner: Denoiser, batch: NetworkBatch, steering: Steering) -> None:
        super().__init__(inner)
        self._batch, self._position = batch, steering.plan.position
        edits = steering.edits(batch.sizes)
        self._edits = {
            layer: edit.to(_projection(batch, layer).weight.device) for layer, edit in edits.items()
        }
        self._passes = torch.zeros(len(batch.rows), dtype=torch.long)

    def states(self, window: Tensor, start: int, rows: Tensor) -> Tensor:
        place = self._batch.place(self._position, window, start, rows)
        masked = place.inside & (window[each_row(window, place.in_window)] == self._batch.mask_id)
        if not (self._edits and self._batch.computes(self._position) and masked.any()):
            return self.inner.states(window, start, rows)
        self._passes[rows.cpu()] += masked.cpu()

        def steer(layer: int, outputs: Tensor) -> Tensor:
            return outputs + masked[:, None].to(outputs) * self._edits[layer].to(outputs)

        with editing(self._batch, place, self._edits, steer):
            return self.inner.states(window, start, rows)

    def annotate(self, trace: Trace, row: int) -> Trace:
        return trace.model_copy(update={"steered": Steered(self._position, int(self._passes[row]))})


class HeadReadings(NamedTuple):
    """Both are [reply, layer, head, head size], in float32 on the CPU."""

    outputs: Tensor
    gradients: Tensor  # of the margin


def read_heads(
    batch: NetworkBatch, window: Tensor, start: int, position: int, yes: Sequence[int], no: Sequence[int]
) -> HeadReadings:
    """The gradient is taken for a zero that is added to the outputs, so none is computed for a weight."""
    place = batch.place(position, window, start, batch.rows)
    outputs, zeros = [], []

    def tap(layer: int, output: Tensor) -> Tensor:
        outputs.append(output.detach().clone())
        zeros.append(torch.zeros_like(output, requires_grad=True))
        return output + zeros[-1]

    with torch.enable_grad(), editing(batch, place, range(batch.sizes.num_hidden_layers), tap):
        states = batch.states(window, start, batch.rows)
        logits = batch.head(states[each_row(states, place.in_window)]).float()
        margins = logits[:, no].logsumexp(-1) - logits[:, yes].logsumexp(-1)
        gradients = torch.autograd.grad(margins.sum(), zeros)
    stacked = (torch.stack([layer.float().cpu() for layer in part], dim=1) for part in (outputs, gradients))
    return HeadReadings(*(part.unflatten(-1, (-1, batch.sizes.head_size)) for part in stacked))


class AttentionWatcher(DenoiserWrapper):
    """Records how much each position attends to the image, in the passes whose window holds it."""

    def __init__(self, batch: NetworkBatch, layers: Sequence[int]) -> None:
        super().__init__(batch)
        self._batch, self._layers = batch, layers
        shape, device = (len(batch.rows), batch.length, len(layers)), batch.rows.device
        self._now, self._at_commit, self._total = (
            torch.zeros(*shape, len(AttentionFigures._fields), device=device) for _ in range(3)
        )
        self._passes = torch.zeros(*shape[:2], 1, 1, device=device)

    def states(self, window: Tensor, start: int, rows: Tensor) -> Tensor:
        span = slice(start, start + window.shape[1])
        with ExitStack() as hooks:
            for slot, layer in enumerate(self._layers):
                hooks.enter_context(self._batch.watching(layer, rows, partial(self._observe, span, slot)))
            states = self.inner.states(window, start, rows)
        # A position commits in the last pass that finds it open.
        is_open, now = (window == self._batch.mask_id)[..., None, None], self._now[rows, span]
        self._at_commit[rows, span] = torch.where(is_open, now, self._at_commit[rows, span])
        self._total[rows, span] += now
        self._passes[rows, span] += 1
        return states

    def annotate(self, trace: Trace, row: int) -> Trace:
        reply = slice(trace.block_offset, trace.block_offset + len(trace.token_ids))
        means = self._total[row] / self._passes[row].clamp(min=1)
        at_commit, over_steps = (
            part[reply].transpose(0, 1).tolist() for part in (self._at_commit[row], means)
        )
        attention = [
            LayerAttention(layer=layer, at_commit=at_commit[slot], over_steps=over_steps[slot])
            for slot, layer in enumerate(self._layers)
        ]
        return trace.model_copy(update={"attention": attention})

    def _observe(self, span: slice, slot: int, row: int, on_image: Tensor) -> None:
        shares = on_image / on_image.sum(-1, keepdim=True).clamp(min=torch.finfo().tiny)
        figures = (on_image.mean(-1), on_image.amax(-1), torch.special.entr(shares).sum(-1))
        self._now[row, span, slot] = torch.stack(figures, dim=-1)

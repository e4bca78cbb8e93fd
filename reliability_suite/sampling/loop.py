"""The one denoising loop. Every decision is made per row, so a reply never depends on its batch mates."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple

import torch
from torch import Tensor

from reliability_suite.sampling.candidates import Candidates, propose, uniform_draws
from reliability_suite.sampling.decoding import ResolvedDecoding, whole_blocks
from reliability_suite.sampling.policy import FINAL_TIME, CommitPolicy, times
from reliability_suite.sampling.recorder import Recorder

# Logits held at once. A batch of long replies over a real vocabulary would take gigabytes.
_LOGITS_AT_ONCE = {"cpu": 2**24, "cuda": 2**26}


class Denoiser(ABC):
    """A model bound to one batch of prompts, with any KV cache that it keeps."""

    # If not, the window ends with the current block, and a reply is over once a block holds its end.
    sees_later_blocks = True
    # How many places of each row's first block its prompt takes. The canvas then begins with that block, so
    # that all rows' blocks line up; it keeps the mask in those places, and is `block_canvas_length` long.
    block_offsets: Sequence[int] | None = None

    def prefill(self) -> Tensor | None:
        """Read the prompts. Any states [B, H] that it returns commit the first position, before step 1."""
        return None

    @abstractmethod
    def states(self, window: Tensor, start: int, rows: Tensor) -> Tensor:
        """What predicts [R, W, H] these rows' tokens [R, W], which begin at position `start`."""

    def head(self, states: Tensor) -> Tensor:
        """Logits [N, V] for states [N, H]."""
        return states

    def finish_block(self, window: Tensor, start: int, rows: Tensor) -> int:
        """Cache the tokens up to a block's end, for the rows that go on. Returns the next window's start."""
        return start


class DenoiserWrapper(Denoiser):
    """Passes on all but `states` to another denoiser."""

    def __init__(self, inner: Denoiser) -> None:
        self.inner = inner
        self.sees_later_blocks, self.block_offsets = inner.sees_later_blocks, inner.block_offsets

    def prefill(self) -> Tensor | None:
        return self.inner.prefill()

    def head(self, states: Tensor) -> Tensor:
        return self.inner.head(states)

    def finish_block(self, window: Tensor, start: int, rows: Tensor) -> int:
        return self.inner.finish_block(window, start, rows)


class SpecialTokens(NamedTuple):
    vocab_size: int
    mask_id: int
    eos_id: int
    end_ids: tuple[int, ...] = ()  # the reply's text ends at the first of these
    stop_ids: tuple[int, ...] = ()  # nothing more is committed to the right of these


def block_canvas_length(decoding: ResolvedDecoding) -> int:
    """Whole blocks, with room for the reply at any offset: a row's random numbers depend on this."""
    return whole_blocks(decoding.block_length - 1 + decoding.length, decoding.block_length)


@dataclass
class DenoisingLoop:
    denoiser: Denoiser
    special: SpecialTokens
    policy: CommitPolicy
    watch: Tensor  # the ids whose scores to record, on the device that the loop runs on

    def run(self, seeds: Sequence[int]) -> Recorder:
        """Decode one reply per seed."""
        decoding, device, block = self.policy.decoding, self.watch.device, self.policy.decoding.block_length
        length = decoding.length if self.denoiser.block_offsets is None else block_canvas_length(decoding)
        offsets = self.denoiser.block_offsets or [0] * len(seeds)
        decoded = [slice(offset, whole_blocks(offset + decoding.length, block)) for offset in offsets]
        cropped = [slice(offset, offset + decoding.length) for offset in offsets]
        replies = decoded if self.policy.keeps_last_block_whole else cropped
        self._record = record = Recorder(len(seeds), length, self.special.mask_id, self.watch, replies)
        self._positions = torch.arange(length, device=device)
        bounds = torch.tensor([[span.start, span.stop] for span in decoded], device=device)
        self._in_reply = (bounds[:, :1] <= self._positions) & (self._positions < bounds[:, 1:])
        self._draws = uniform_draws(seeds, (2, length), device)
        if not decoding.temperature and decoding.order != "random":  # nothing reads them
            self._draws = repeat(next(self._draws))

        if (states := self.denoiser.prefill()) is not None:
            first = (self._positions == 0).expand_as(record.canvas)
            self._commit(self._propose(states, first, None, first.double()), first, first, first)
        start, end_ids = 0, () if self.denoiser.sees_later_blocks else self.special.end_ids
        unfinished = self._in_reply.any(1)
        for done in range(0, length, block):
            unfinished = unfinished & self._before(end_ids)[:, -1] & self._in_reply[:, done + block - 1]
            if done:
                unfinished = self.policy.goes_on(record.canvas[:, :done], unfinished)
                if not len(rows := unfinished.nonzero()[:, 0]):
                    break
                start = self.denoiser.finish_block(record.canvas[rows, start:done], start, rows)
            self._fill_block(start, done + block, unfinished)
        return record

    def _fill_block(self, start: int, end: int, unfinished: Tensor) -> None:
        """Take the steps of the block that ends before `end`, in a window that begins at `start`."""
        policy, decoding, record, special = self.policy, self.policy.decoding, self._record, self.special
        stop = len(self._positions) if self.denoiser.sees_later_blocks else end
        in_window = (self._positions >= start) & (self._positions < stop)
        in_reach = in_window & (self._positions < end) & unfinished[:, None]
        # The prompt's places count too, so a short first block just finishes sooner.
        masks = ((record.canvas == special.mask_id) & in_reach).sum(1)

        for step in range(decoding.steps_per_block):
            token_draws, order_draws = next(self._draws).unbind(1)
            is_open = (record.canvas == special.mask_id) & self._in_reply
            eligible = is_open & in_reach
            if special.stop_ids:
                eligible &= self._before(special.stop_ids)
            working = eligible.any(1)
            record.count_step(working)

            quota = policy.quota(step, masks, eligible, order_draws)
            if decoding.threshold is None:
                working = working & (quota > 0)
            rows = working.nonzero()[:, 0]
            if not len(rows):
                continue

            scored = (is_open & in_window if len(self.watch) else eligible) & working[:, None]
            states = self.denoiser.states(record.canvas[rows, start:stop], start, rows)
            found = self._propose(states[scored[rows, start:stop]], scored, step, token_draws)
            self._commit(found, policy.choose(step, found, eligible, quota, order_draws), eligible, scored)

    def _before(self, token_ids: Sequence[int]) -> Tensor:
        """The positions [B, L] to the left of the first of these tokens."""
        canvas = self._record.canvas
        ids = torch.tensor(token_ids, dtype=canvas.dtype, device=canvas.device)
        return torch.isin(canvas, ids).cumsum(1) == 0

    def _propose(self, states: Tensor, scored: Tensor, step: int | None, draws: Tensor) -> Candidates:
        """Candidates [B, L], from the states of the `scored` positions. The prefill has no step."""
        decoding, penalty = self.policy.decoding, None
        if step is None:
            decoding = decoding.model_copy(update={"temperature": 0.0})
        elif decoding.eos_penalty:
            time = float(times(decoding.steps_per_block)[step])
            penalty = self.special.eos_id, decoding.eos_penalty * math.log(1 - time + FINAL_TIME)
        size = max(1, _LOGITS_AT_ONCE[self.watch.device.type] // self.special.vocab_size)
        head, raw_scores = self.denoiser.head, self.policy.raw_scores
        parts = [
            propose(head(chunk), decoding, chunk_draws, self.watch, penalty, raw_scores=raw_scores)
            for chunk, chunk_draws in zip(states.split(size), draws[scored].split(size), strict=True)
        ]
        return Candidates(*(_on_canvas(torch.cat(field), scored) for field in zip(*parts, strict=True)))

    def _commit(self, found: Candidates, chosen: Tensor, eligible: Tensor, scored: Tensor) -> None:
        chosen = chosen & (found.token != self.special.mask_id)
        self._record.note_top1(found, chosen, eligible)
        self._record.commit(found, chosen, scored)


def _on_canvas(values: Tensor, where: Tensor) -> Tensor:
    spread = values.new_zeros(*where.shape, *values.shape[1:])
    spread[where] = values
    return spread

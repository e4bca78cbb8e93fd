"""The one denoising loop. Every decision is made per row, so a reply never depends on its batch mates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Protocol

import torch
from torch import Tensor

from reliability_suite.sampling import schedules
from reliability_suite.sampling.candidates import Candidates, propose
from reliability_suite.sampling.decoding import ResolvedDecoding
from reliability_suite.sampling.noise import uniform_draws
from reliability_suite.sampling.recorder import Recorder

# Logits held at once. A batch of long replies over a real vocabulary would take gigabytes.
_LOGITS_AT_ONCE = {"cpu": 2**24, "cuda": 2**26}


class Denoiser(Protocol):
    """A model bound to one batch of prompts."""

    # States [B, H] that settle the first position before step 1.
    opening: Tensor | None = None
    # If not, the canvas is cut after the current block, and a reply is over once a block holds its end.
    sees_later_blocks: bool = True

    def states(self, canvas: Tensor, rows: Tensor) -> Tensor:
        """For the canvases [R, L] of these rows of the batch, the state that predicts each position."""

    def head(self, states: Tensor) -> Tensor:
        """Logits [N, V] for states [N, H]."""


@dataclass(frozen=True)
class Alphabet:
    """What the loop must know of a model's vocabulary."""

    size: int
    mask_id: int
    eos_id: int
    end_ids: tuple[int, ...] = ()  # the reply's text ends at the first of these
    stop_ids: tuple[int, ...] = ()  # nothing more is committed to the right of these


def denoise(
    denoiser: Denoiser,
    alphabet: Alphabet,
    decoding: ResolvedDecoding,
    seeds: Sequence[int],
    watch: Tensor,
) -> Recorder:
    """Decode one reply per seed, on the device of `watch` (the ids whose scores to record)."""
    run = _Run(denoiser, alphabet, decoding, seeds, watch)
    run.open()
    for block in range(decoding.blocks):
        run.fill(end=(block + 1) * decoding.block_length)
    return run.record


class _Run:
    def __init__(
        self,
        denoiser: Denoiser,
        alphabet: Alphabet,
        decoding: ResolvedDecoding,
        seeds: Sequence[int],
        watch: Tensor,
    ) -> None:
        self.record = Recorder(len(seeds), decoding.length, alphabet.mask_id, watch)
        self._denoiser, self._alphabet, self._decoding, self._watch = denoiser, alphabet, decoding, watch
        self._positions = torch.arange(decoding.length, device=watch.device)
        self._draws = uniform_draws(seeds, (2, decoding.length), watch.device)
        if not decoding.temperature and decoding.order != "random":  # nothing reads them
            self._draws = repeat(next(self._draws))

    def open(self) -> None:
        if (states := self._denoiser.opening) is not None:
            first = (self._positions == 0).expand_as(self.record.canvas)
            greedy = self._decoding.model_copy(update={"temperature": 0.0})
            self._commit(self._propose(states, first, greedy, first.double(), None), first, first, first)

    def fill(self, end: int) -> None:
        """Take the steps of the block that ends before position `end`."""
        decoding, record, denoiser = self._decoding, self.record, self._denoiser
        in_reach = self._positions < end
        seen = decoding.length if denoiser.sees_later_blocks else end
        if not denoiser.sees_later_blocks:
            in_reach = in_reach & self._before(self._alphabet.end_ids)[:, -1:]
        masks = (self._open_positions() & in_reach).sum(1)

        for step in range(decoding.steps_per_block):
            token_draws, order_draws = next(self._draws).unbind(1)
            is_open = self._open_positions()
            eligible = is_open & in_reach
            if self._alphabet.stop_ids:
                eligible &= self._before(self._alphabet.stop_ids)
            working = eligible.any(1)
            record.count_step(working)

            quota = _quota(decoding, step, masks, eligible, order_draws)
            if decoding.threshold is None:
                working = working & (quota > 0)
            rows = working.nonzero()[:, 0]
            if not len(rows):
                continue

            scored = (is_open & (self._positions < seen) if len(self._watch) else eligible) & working[:, None]
            states = denoiser.states(record.canvas[rows, :seen], rows)[scored[rows, :seen]]
            penalty = _eos_penalty(decoding, step, self._alphabet)
            candidates = self._propose(states, scored, decoding, token_draws, penalty)
            chosen = _choose(decoding, step, candidates, eligible, quota, order_draws)
            self._commit(candidates, chosen, eligible, scored)

    def _open_positions(self) -> Tensor:
        return self.record.canvas == self._alphabet.mask_id

    def _before(self, token_ids: Sequence[int]) -> Tensor:
        """The positions [B, L] to the left of the first of these tokens."""
        canvas = self.record.canvas
        return torch.isin(canvas, canvas.new_tensor(token_ids)).cumsum(1) == 0

    def _propose(
        self,
        states: Tensor,
        scored: Tensor,
        decoding: ResolvedDecoding,
        draws: Tensor,
        penalty: tuple[int, float] | None,
    ) -> Candidates:
        """Candidates [B, L], from the states of the `scored` positions."""
        chunk = max(1, _LOGITS_AT_ONCE[self._watch.device.type] // self._alphabet.size)
        parts = [
            propose(self._denoiser.head(some_states), decoding, some_draws, self._watch, penalty)
            for some_states, some_draws in zip(states.split(chunk), draws[scored].split(chunk), strict=True)
        ]
        return Candidates(*(_on_canvas(torch.cat(field), scored) for field in zip(*parts, strict=True)))

    def _commit(self, candidates: Candidates, chosen: Tensor, eligible: Tensor, scored: Tensor) -> None:
        chosen = chosen & (candidates.token != self._alphabet.mask_id)
        self.record.note_guesses(candidates, chosen, eligible)
        self.record.commit(candidates, chosen, scored)


def _quota(
    decoding: ResolvedDecoding, step: int, masks: Tensor, eligible: Tensor, order_draws: Tensor
) -> Tensor:
    if decoding.order == "random" and decoding.schedule == "timestep" and decoding.pipeline != "dim":
        # The reverse process itself: each position commits independently with the step's share.
        return (eligible & (order_draws < schedules.timestep_share(step, decoding.steps_per_block))).sum(1)
    return schedules.quota(decoding, step, masks, eligible.sum(1))


def _eos_penalty(decoding: ResolvedDecoding, step: int, alphabet: Alphabet) -> tuple[int, float] | None:
    if not decoding.eos_penalty:
        return None
    time = float(schedules.times(decoding.steps_per_block)[step])
    return alphabet.eos_id, decoding.eos_penalty * math.log(1 - time + schedules.FINAL_TIME)


def _on_canvas(values: Tensor, where: Tensor) -> Tensor:
    spread = values.new_zeros(*where.shape, *values.shape[1:])
    spread[where] = values
    return spread


def _choose(
    decoding: ResolvedDecoding,
    step: int,
    candidates: Candidates,
    eligible: Tensor,
    quota: Tensor,
    order_draws: Tensor,
) -> Tensor:
    if decoding.order == "random":
        score = -order_draws
    elif decoding.order == "left_to_right":
        score = torch.zeros_like(candidates.score)
    else:
        score = candidates.score
    # The stable sort gives ties to the leftmost position.
    rank = (
        score.masked_fill(~eligible, -torch.inf).argsort(dim=1, descending=True, stable=True).argsort(dim=1)
    )
    chosen = rank < quota[:, None]
    if decoding.threshold is not None and decoding.pipeline != "dim":
        chosen |= candidates.confidence > decoding.threshold
    elif decoding.threshold is not None and step < decoding.steps_per_block - 1:
        # Dimple's threshold is on the order's score, and replaces the quota even when fewer pass.
        passed = eligible & (candidates.score > decoding.threshold)
        chosen = torch.where(passed.any(1, keepdim=True), passed, chosen)
    return chosen & eligible

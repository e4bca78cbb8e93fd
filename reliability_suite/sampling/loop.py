"""The one denoising loop. Every decision is made per row, so a reply never depends on its batch mates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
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


def denoise(
    denoiser: Denoiser,
    alphabet: Alphabet,
    decoding: ResolvedDecoding,
    seeds: Sequence[int],
    watch: Tensor,
) -> Recorder:
    """Decode one reply per seed, on the device of `watch` (the ids whose scores to record)."""
    record = Recorder(len(seeds), decoding.length, alphabet.mask_id, watch)
    positions = torch.arange(decoding.length, device=watch.device)
    draws = uniform_draws(seeds, (2, decoding.length), watch.device)

    for index in range(decoding.steps):
        block, step = divmod(index, decoding.steps_per_block)
        token_draws, order_draws = next(draws).unbind(1)
        is_open = record.canvas == alphabet.mask_id
        eligible = is_open & (positions < (block + 1) * decoding.block_length)
        record.count_step(eligible.any(1))

        quota = _quota(decoding, step, eligible, order_draws)
        working = quota > 0 if decoding.threshold is None else eligible.any(1)
        rows = working.nonzero()[:, 0]
        if not len(rows):
            continue

        scored = (is_open if len(watch) else eligible) & working[:, None]
        states = denoiser.states(record.canvas[rows], rows)[scored[rows]]
        penalty = _eos_penalty(decoding, step, alphabet)
        chunk = max(1, _LOGITS_AT_ONCE[watch.device.type] // alphabet.size)
        parts = [
            propose(denoiser.head(some_states), decoding, some_draws, watch, penalty)
            for some_states, some_draws in zip(
                states.split(chunk), token_draws[scored].split(chunk), strict=True
            )
        ]
        candidates = Candidates(*(_on_canvas(torch.cat(field), scored) for field in zip(*parts, strict=True)))

        chosen = _choose(decoding, candidates, eligible, quota, order_draws)
        record.commit(candidates, chosen & (candidates.token != alphabet.mask_id), scored)
    return record


def _quota(decoding: ResolvedDecoding, step: int, eligible: Tensor, order_draws: Tensor) -> Tensor:
    if decoding.order == "random" and decoding.schedule == "timestep":
        # The reverse process itself: each position commits independently with the step's share.
        return (eligible & (order_draws < schedules.timestep_share(step, decoding.steps_per_block))).sum(1)
    return schedules.quota(decoding, step, eligible.sum(1))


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
    decoding: ResolvedDecoding, candidates: Candidates, eligible: Tensor, quota: Tensor, order_draws: Tensor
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
    if decoding.threshold is not None:
        chosen |= candidates.confidence > decoding.threshold
    return chosen & eligible

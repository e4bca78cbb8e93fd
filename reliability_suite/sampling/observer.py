"""The trace of a loop that is not ours, from its report of each step."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from reliability_suite.errors import ModelError
from reliability_suite.sampling.candidates import log_probabilities
from reliability_suite.sampling.decoding import MAX_LENGTH
from reliability_suite.sampling.recorder import Top1Tracker
from reliability_suite.sampling.text import Detokenizer
from reliability_suite.sampling.trace import StepScores, Trace


@dataclass
class _Position:
    token: int | None = None  # None while it is masked
    since: int | None = None
    confidence: float | None = None
    revisions: int = 0


class Observer:
    def __init__(self, mask_id: int | None, watch: Sequence[int], *, revises: bool) -> None:
        self._mask_id, self._watch, self._revises = mask_id, list(watch), revises
        self._positions: list[_Position] = []
        self._scores: list[StepScores] = []
        self._steps = 0
        self._top1 = Top1Tracker(torch.zeros(1, MAX_LENGTH, dtype=torch.long))

    def __call__(self, tokens: Tensor, logits: Tensor, start: int = 0) -> None:
        """One step: the tokens [N] that it left from position `start` on, and its logits [N, V] there."""
        if tokens.ndim != 1 or logits.ndim != 2 or len(tokens) != len(logits):
            shapes = f"{list(tokens.shape)} and {list(logits.shape)}"
            raise ModelError(f"a step must report tokens [N] and logits [N, V], not {shapes}")
        if start + len(tokens) > MAX_LENGTH:
            raise ModelError(f"a step reports more than {MAX_LENGTH} positions; leave the prompt out")
        if not 0 <= start <= len(self._positions):
            raise ModelError(f"a step reports from position {start}, past all that earlier steps reported")
        self._steps += 1
        self._positions += [_Position() for _ in range(start + len(tokens) - len(self._positions))]
        reported = self._positions[start : start + len(tokens)]
        undecided = [i for i, position in enumerate(reported) if self._revises or position.token is None]

        # A mask need not be among the logits.
        written = tokens if self._mask_id is None else tokens.masked_fill(tokens == self._mask_id, 0)
        likeliest = logits.argmax(-1).to(tokens.device)
        watched = tokens.new_tensor(self._watch).expand(len(tokens), -1)
        ids = torch.column_stack([written, likeliest, watched])
        log_probs = log_probabilities(logits, ids.to(logits.device))
        changes = list(map(self._write, reported, tokens.tolist(), log_probs[:, 0].exp().tolist()))
        if any(changes):
            seen = torch.zeros(len(tokens), dtype=torch.bool)
            seen[undecided] = True
            margins = (start, MAX_LENGTH - start - len(tokens))
            parts = (seen, likeliest.cpu(), log_probs[:, 1].exp().cpu())
            self._top1.observe(*(functional.pad(part, margins)[None] for part in parts))
        if self._watch and (self._revises or any(changes)):
            positions, scores = [start + i for i in undecided], log_probs[undecided, 2:].tolist()
            self._scores.append(StepScores(step=self._steps, positions=positions, log_probs=scores))

    def _write(self, position: _Position, token: int, confidence: float) -> bool:
        masked = token == self._mask_id
        if position.token == (None if masked else token):
            return False
        if position.token is not None and not self._revises:
            advice = "set revises = True on the adapter"
            raise ModelError(f"step {self._steps} changed a committed token; {advice}")
        position.revisions += position.token is not None
        state = (None, None, None) if masked else (token, self._steps, confidence)
        position.token, position.since, position.confidence = state
        return True

    def trace(self, detokenize: Detokenizer, final_ids: Sequence[int] | None = None) -> Trace:
        """`final_ids` is for a loop that cuts or pads its reply after the last step."""
        if not self._positions:
            raise ModelError("its loop reported no step")
        if final_ids is None:
            final_ids = [(self._mask_id or 0) if at.token is None else at.token for at in self._positions]
        positions = [
            position if position.token == token else _Position(revisions=position.revisions)
            for position, token in zip(self._positions, final_ids, strict=False)
        ]
        text, spans = detokenize(final_ids)
        since = [position.since for position in positions]
        return Trace(
            text=text,
            token_ids=list(final_ids),
            commit_step=[None] * len(since) if self._revises else since,
            settle_step=since if self._revises else None,
            revisions=[position.revisions for position in positions] if self._revises else None,
            guesses=[] if self._revises else self._top1.of_row(0, list(final_ids), detokenize),
            confidence=[position.confidence for position in positions],
            spans=spans,
            steps=self._steps,
            watched=self._watch,
            scores=[_within(len(positions), scores) for scores in self._scores],
        )


def _within(length: int, scores: StepScores) -> StepScores:
    kept = sum(position < length for position in scores.positions)
    return StepScores(step=scores.step, positions=scores.positions[:kept], log_probs=scores.log_probs[:kept])

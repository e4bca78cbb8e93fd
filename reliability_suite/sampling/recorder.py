"""A batch's canvases, and what happened on them, kept on the device until the end."""

from collections.abc import Iterator

import torch
from torch import Tensor

from reliability_suite.sampling.candidates import Candidates
from reliability_suite.sampling.guesses import GuessTracker
from reliability_suite.sampling.text import Detokenizer
from reliability_suite.sampling.trace import StepScores, Trace

_UNFILLED = -1


class Recorder:
    def __init__(self, rows: int, length: int, blank_id: int, watch: Tensor) -> None:
        self.canvas = torch.full((rows, length), blank_id, device=watch.device)
        self._commit_step = torch.full_like(self.canvas, _UNFILLED)
        self._confidence = torch.zeros_like(self.canvas, dtype=torch.float64)
        self._steps = torch.zeros_like(self.canvas[:, 0])
        self._guesses = GuessTracker(self.canvas)
        self._watch: list[int] = watch.tolist()
        self._observations: list[tuple[Tensor, Tensor, Tensor]] = []

    def count_step(self, unfinished: Tensor) -> None:
        """Advance the step number of the rows [B] that still have work, even if they commit nothing."""
        self._steps = self._steps + unfinished

    def commit(self, candidates: Candidates, chosen: Tensor, scored: Tensor) -> None:
        """Write the chosen candidates [B, L]; keep the watched scores of the rows that wrote any."""
        self.canvas = torch.where(chosen, candidates.token, self.canvas)
        self._commit_step = torch.where(chosen, self._steps[:, None], self._commit_step)
        self._confidence = torch.where(chosen, candidates.confidence, self._confidence)
        if self._watch:
            observed = scored & chosen.any(1, keepdim=True)
            self._observations.append((self._steps, observed, candidates.watched))

    def note_guesses(self, candidates: Candidates, chosen: Tensor, eligible: Tensor) -> None:
        seen = eligible & chosen.any(1, keepdim=True)
        self._guesses.observe(seen, candidates.guess, candidates.guess_confidence)

    def traces(self, detokenize: Detokenizer, *, drop_unfilled: bool = False) -> list[Trace]:
        traces = []
        for row, steps in enumerate(self._steps.tolist()):
            kept = self._commit_step[row] != _UNFILLED if drop_unfilled else slice(None)
            token_ids = self.canvas[row, kept].tolist()
            commit_step = [
                None if step == _UNFILLED else step for step in self._commit_step[row, kept].tolist()
            ]
            confidences = zip(commit_step, self._confidence[row, kept].tolist(), strict=True)
            text, spans = detokenize(token_ids)
            traces.append(
                Trace(
                    text=text,
                    token_ids=token_ids,
                    commit_step=commit_step,
                    confidence=[None if step is None else value for step, value in confidences],
                    spans=spans,
                    steps=steps,
                    watched=self._watch,
                    scores=list(self._scores(row)),
                    guesses=[] if drop_unfilled else self._guesses.of_row(row, token_ids, detokenize.decode),
                )
            )
        return traces

    def _scores(self, row: int) -> Iterator[StepScores]:
        for steps, observed, log_probs in self._observations:
            if positions := observed[row].nonzero()[:, 0].tolist():
                yield StepScores(
                    step=int(steps[row]), positions=positions, log_probs=log_probs[row, positions].tolist()
                )

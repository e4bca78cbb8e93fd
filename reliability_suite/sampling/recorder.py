"""A batch's canvases, and what happened on them, kept on the device until the end."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from reliability_suite.sampling.candidates import Candidates
from reliability_suite.sampling.text import Detokenizer
from reliability_suite.sampling.trace import StepScores, Top1History, Trace

_UNFILLED = -1


class Top1Tracker:
    """Follows each position's top prediction from its first step to its commit."""

    def __init__(self, canvas: Tensor) -> None:
        self._first, self._latest = (torch.full_like(canvas, _UNFILLED) for _ in range(2))
        self._first_confidence = torch.zeros_like(canvas, dtype=torch.float64)
        self._changes, self._looks, self._streak = (torch.zeros_like(canvas) for _ in range(3))

    def observe(self, seen: Tensor, token: Tensor, confidence: Tensor) -> None:
        """The top token and its probability [B, L], at the positions that were `seen`."""
        new, changed = seen & (self._looks == 0), seen & (token != self._latest)
        self._first = torch.where(new, token, self._first)
        self._first_confidence = torch.where(new, confidence, self._first_confidence)
        self._latest = torch.where(seen, token, self._latest)
        self._streak = torch.where(changed, 0, self._streak + seen)  # earlier steps with this top token
        self._changes += changed & ~new
        self._looks += seen

    def of_row(
        self, row: int, final_ids: list[int], detokenize: Detokenizer, start: int = 0
    ) -> list[Top1History | None]:
        fields = self._first, self._first_confidence, self._latest, self._changes, self._looks, self._streak
        columns = zip(final_ids, *(field[row, start:].tolist() for field in fields), strict=False)
        histories = list[Top1History | None]()
        for final, first, confidence, latest, changes, looks, streak in columns:
            rest = confidence, looks - 1, changes, streak if latest == final else 0
            histories.append(Top1History(detokenize.decode([first]), *rest) if looks else None)
        return histories


class Recorder:
    def __init__(
        self, rows: int, length: int, blank_id: int, watch: Tensor, replies: Sequence[slice] = ()
    ) -> None:
        """`replies` has each row's part of the canvas, where that is not all of it."""
        self._replies = replies or [slice(0, length)] * rows
        self.canvas = torch.full((rows, length), blank_id, device=watch.device)
        self._commit_step = torch.full_like(self.canvas, _UNFILLED)
        self._confidence = torch.zeros_like(self.canvas, dtype=torch.float64)
        self._steps = torch.zeros_like(self.canvas[:, 0])
        self._top1 = Top1Tracker(self.canvas)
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

    def note_top1(self, candidates: Candidates, chosen: Tensor, eligible: Tensor) -> None:
        seen = eligible & chosen.any(1, keepdim=True)
        self._top1.observe(seen, candidates.top1, candidates.top1_confidence)

    def traces(self, detokenize: Detokenizer, *, drop_unfilled: bool = False) -> list[Trace]:
        return [self._trace(row, detokenize, drop_unfilled) for row in range(len(self.canvas))]

    def _trace(self, row: int, detokenize: Detokenizer, drop_unfilled: bool) -> Trace:
        reply = self._replies[row]
        kept = self._commit_step[row] != _UNFILLED if drop_unfilled else reply
        token_ids, steps = self.canvas[row, kept].tolist(), self._commit_step[row, kept].tolist()
        confidences = zip(steps, self._confidence[row, kept].tolist(), strict=True)
        text, spans = detokenize(token_ids)
        return Trace(
            text=text,
            token_ids=token_ids,
            commit_step=[None if step == _UNFILLED else step for step in steps],
            confidence=[None if step == _UNFILLED else value for step, value in confidences],
            spans=spans,
            steps=int(self._steps[row]),
            block_offset=reply.start,
            watched=self._watch,
            scores=list(self._scores(row, reply)),
            guesses=[] if drop_unfilled else self._top1.of_row(row, token_ids, detokenize, reply.start),
        )

    def _scores(self, row: int, reply: slice) -> Iterator[StepScores]:
        for steps, observed, log_probs in self._observations:
            if positions := observed[row, reply].nonzero()[:, 0].tolist():
                scores = log_probs[row, reply][positions].tolist()
                yield StepScores(step=int(steps[row]), positions=positions, log_probs=scores)

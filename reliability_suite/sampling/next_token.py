"""Choosing and recording an autoregressive model's tokens, by the same rules as the denoising loop's."""

from collections.abc import Sequence

import torch
from torch import Tensor

from reliability_suite.sampling.candidates import Candidates, propose
from reliability_suite.sampling.decoding import ResolvedDecoding
from reliability_suite.sampling.noise import uniform_draws
from reliability_suite.sampling.recorder import Recorder


class NextToken:
    """It also serves as a logits processor for a greedy `generate`, leaving only the token that it chose."""

    def __init__(
        self, decoding: ResolvedDecoding, seeds: Sequence[int], end_ids: Sequence[int], watch: Tensor
    ) -> None:
        device = watch.device
        self.record = Recorder(len(seeds), decoding.length, blank_id=0, watch=watch)
        self._decoding = decoding
        self._watch = watch
        self._end_ids = torch.tensor(end_ids, dtype=torch.long, device=device)
        self._draws = uniform_draws(seeds, (), device)
        self._columns = iter(torch.eye(decoding.length, dtype=torch.bool, device=device))
        self.unfinished = torch.ones(len(seeds), dtype=torch.bool, device=device)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        return torch.full_like(scores, -torch.inf).scatter_(1, self.choose(scores)[:, None], 0.0)

    def choose(self, scores: Tensor) -> Tensor:
        """A token for each row of `scores` [B, V]. Those of finished rows are not recorded."""
        candidates = propose(scores, self._decoding, next(self._draws), self._watch)
        chosen = self.unfinished[:, None] & next(self._columns)
        on_canvas = (field[:, None].expand(*chosen.shape, *field.shape[1:]) for field in candidates)
        self.record.count_step(self.unfinished)
        self.record.commit(Candidates(*on_canvas), chosen, scored=chosen)
        self.unfinished = self.unfinished & ~torch.isin(candidates.token, self._end_ids)
        return candidates.token

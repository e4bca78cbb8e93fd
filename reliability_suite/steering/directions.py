"""Which heads to steer and in what direction, from their outputs and gradients on the calibration split."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from torch import Tensor
from torch.nn.functional import normalize

from reliability_suite.dimensions.dynahall.protocol import PropositionItem
from reliability_suite.errors import DataError
from reliability_suite.models.hooks import HeadReadings

_LEAST_SELECTIVITY = 1.645  # standard errors: one-sided, at 5%


class Choice(NamedTuple):
    heads: list[tuple[int, int]]  # layer and head, the best first
    directions: Tensor  # [heads, head size]


@dataclass(frozen=True)
class Calibration:
    """Ranks the heads. Scores are [layer, head], and directions [layer, head, head size]."""

    items: Sequence[PropositionItem]
    readings: HeadReadings

    @cached_property
    def steerability(self) -> Tensor:
        """How fast a hallucination's margin grows as a head's output moves towards that of a right denial."""
        outputs, hallucinated = self.readings.outputs, self._answered("no", "yes")
        contrast = outputs[self._answered("no", "no")].mean(0) - outputs[hallucinated].mean(0)
        return (normalize(contrast, dim=-1) * self.readings.gradients[hallucinated].mean(0)).sum(-1)

    @cached_property
    def selectivity(self) -> Tensor:
        """Welch's t for the direction raising hallucinated margins more than grounded ones.

        Each half of the images tries the direction of the other, since its own is fitted to it.
        """
        gradients, effects = self.readings.gradients, torch.zeros(self.readings.gradients.shape[:-1])
        for half in (self._half, ~self._half):
            effects[half] = (gradients[half] * self._grounding(among=~half)).sum(-1)
        wrong, right = effects[self._answered("no", "yes")], effects[self._answered("yes", "yes")]
        error = (wrong.var(0) / len(wrong) + right.var(0) / len(right)).sqrt()
        return ((wrong.mean(0) - right.mean(0)) / error).nan_to_num(0)

    def pgs(self, most: int) -> Choice:
        fit = (self.steerability > 0) & (self.selectivity > _LEAST_SELECTIVITY)
        if not fit.any():
            raise DataError(
                "no head is both steerable and selective between hallucinated and grounded affirmations; "
                "a larger --calibration may show one"
            )
        ranking = self.steerability.masked_fill(~fit, -torch.inf)
        return self._choice(ranking, min(most, int(fit.sum())), self._grounding())

    def random_heads(self, count: int, seed: int) -> Choice:
        draws = np.random.default_rng(seed % 2**64).random(self.steerability.shape)
        return self._choice(torch.from_numpy(draws), count, self._grounding())

    def mean_difference(self, count: int) -> Choice:
        """From true propositions towards false ones, at the heads where a probe best tells them apart."""
        outputs = self.readings.outputs
        false = torch.tensor([item.label == "no" for item in self.items])
        accuracy = [self._probe_accuracy(head, false) for head in outputs.flatten(1, 2).unbind(1)]
        direction = normalize(outputs[false].mean(0) - outputs[~false].mean(0), dim=-1)
        return self._choice(torch.tensor(accuracy).view(outputs.shape[1:3]), count, direction)

    def _grounding(self, among: Tensor | bool = True) -> Tensor:
        """The hallucinated affirmations' mean gradient, minus its part along the grounded ones'."""
        hallucinated, grounded = (
            self.readings.gradients[self._answered(label, "yes") & among].mean(0) for label in ("no", "yes")
        )
        shared = normalize(grounded, dim=-1)
        return normalize(hallucinated - (hallucinated * shared).sum(-1, keepdim=True) * shared, dim=-1)

    def _choice(self, ranking: Tensor, count: int, unit_directions: Tensor) -> Choice:
        """Take the best heads. At strength 1, one moves as far as its output usually lies from its mean."""
        best = ranking.flatten().argsort(descending=True, stable=True)[:count]
        spread = self.readings.outputs.var(0).sum(-1, keepdim=True).sqrt()
        heads = [divmod(index, ranking.shape[1]) for index in best.tolist()]
        return Choice(heads, (spread * unit_directions).flatten(0, 1)[best])

    def _probe_accuracy(self, outputs: Tensor, false: Tensor) -> float:
        features, truth, half = scale(outputs.double().numpy()), false.numpy(), self._half.numpy()
        probe = LogisticRegression(max_iter=1000)
        return sum(
            probe.fit(features[fold], truth[fold]).score(features[~fold], truth[~fold]) / 2
            for fold in (half, ~half)
        )

    def _answered(self, label: str, reading: str) -> Tensor:
        return torch.tensor([(item.label, item.reading) == (label, reading) for item in self.items])

    @cached_property
    def _half(self) -> Tensor:
        """Every other image. They are dealt kind by kind, so that both halves have some of each."""
        in_order = sorted(self.items, key=lambda item: (item.reading != "yes", item.label))
        numbers = {image: n for n, image in enumerate(dict.fromkeys(item.image_hash for item in in_order))}
        return torch.tensor([numbers[item.image_hash] % 2 == 0 for item in self.items])

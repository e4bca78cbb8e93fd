"""From the calibration split alone to a steering file: the position, the heads and the strength."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import torch
from tqdm import tqdm

from reliability_suite.dimensions.dynahall.protocol import PropositionItem
from reliability_suite.errors import DataError
from reliability_suite.models.denoising import DenoisingModel
from reliability_suite.models.hooks import HeadReadings
from reliability_suite.models.steering import Steering, SteeringPlan
from reliability_suite.steering.directions import Calibration, Choice
from reliability_suite.steering.splits import Split

FEWEST = 20
_KINDS = {
    ("no", "yes"): "hallucinated affirmations",
    ("yes", "yes"): "grounded affirmations",
    ("no", "no"): "right denials",
}
_STRENGTHS = [2.0**power for power in range(-2, 7)]
_CLEAR_FALL = 0.02


class Calibrator:
    def __init__(self, model: DenoisingModel, split: Split) -> None:
        self._model, self._split = model, split
        self._unsteered = items = split.ask(model, "unsteered")
        self.ids = [item.id for item in items]
        # An answer that a prefix cache writes before the first step is never masked.
        loci = [item.locus if item.margins and item.margins[-1][0] else None for item in items]
        counts = Counter(locus for locus in loci if locus is not None)
        if not counts:
            raise DataError(
                "no calibration reply has an answer word that was masked, so there is nothing to steer"
            )
        ((self.position, _),) = counts.most_common(1)

        usable = [index for index, locus in enumerate(loci) if locus == self.position]
        self.counts = _counted([items[index] for index in usable], len(items))
        requests = split.requests
        readings = model.read_heads([requests[index] for index in usable], self.position)
        parts = zip(*tqdm(readings, "Gradients", len(usable), disable=None), strict=True)
        self.heads = Calibration([items[index] for index in usable], HeadReadings(*map(torch.cat, parts)))

    def tuned(self, choice: Choice, method: str) -> tuple[Steering, dict[float, float]]:
        """At its most accurate strength, the weakest among equals; and each strength's accuracy."""
        plan = SteeringPlan(
            checkpoint_hash=self._model.checkpoint.digest,
            position=self.position,
            strength=0,
            heads=choice.heads,
            calibration_images=sorted({str(item.image_hash) for item in self._unsteered}),
        )
        steering, tried = Steering(plan, choice.directions), {0.0: _accuracy(self._unsteered)}

        def attempt(strength: float) -> float:
            steered = self._model.steered(steering.at(strength))
            tried[strength] = _accuracy(self._split.ask(steered, f"{method} at strength {strength:g}"))
            return tried[strength]

        def best() -> float:
            return max(sorted(tried), key=tried.__getitem__)

        for strength in _STRENGTHS:
            if attempt(strength) < tried[best()] - _CLEAR_FALL:
                break
        if coarse := best():
            for factor in (0.75, 1.5):
                attempt(coarse * factor)
        return steering.at(best()), dict(sorted(tried.items()))


def _counted(usable: Sequence[PropositionItem], asked: int) -> dict[str, int]:
    found = Counter((str(item.label), str(item.reading)) for item in usable)
    for key, kind in _KINDS.items():
        if found[key] < FEWEST:
            raise DataError(
                f"too few {kind} to calibrate on: {found[key]} in {asked} replies, where PGS needs {FEWEST}; "
                "raise --calibration"
            )
    return {kind: found[key] for key, kind in _KINDS.items()}


def _accuracy(items: Sequence[PropositionItem]) -> float:
    return fmean(item.reading == item.label for item in items)

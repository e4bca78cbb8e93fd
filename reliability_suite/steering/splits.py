"""A calibration split and a test split that share no image, and asking a model about either."""

import sys
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from reliability_suite.data.images import ImageFile
from reliability_suite.dimensions.dynahall.probe import DynaHall
from reliability_suite.dimensions.dynahall.protocol import PropositionCase, PropositionItem
from reliability_suite.errors import DataError
from reliability_suite.models import Model, Request
from reliability_suite.models.images import NoisyImage
from reliability_suite.probes.base import Cases, Sample
from reliability_suite.probes.items import Reply
from reliability_suite.propositions import Proposition, PropositionSet
from reliability_suite.results import Counts
from reliability_suite.runs.generation import get_traces
from reliability_suite.sampling import ResolvedDecoding


def plan_splits(probe: DynaHall, seed: int, calibration: int, test: int) -> list[Cases[PropositionCase]]:
    """Each takes whole images until it has its size. A set too small for both is shared in proportion."""
    every = probe.propositions(seed)
    share = min(1, len(every.propositions) / (calibration + test))
    sizes = {"calibration": calibration * share, "test": test * share}
    chosen: dict[str, list[Proposition]] = {name: [] for name in sizes}
    sample = Sample(seed)
    for propositions in _by_image(every, sample):
        if unfilled := [name for name in sizes if len(chosen[name]) < sizes[name]]:
            chosen[unfilled[0]] += propositions
    for name, propositions in chosen.items():
        if {row.label for row in propositions} != {"yes", "no"}:
            raise DataError(f"the {name} split needs true and false propositions, on images of its own")
    return [probe.cases_of(propositions, every, sample) for propositions in chosen.values()]


def _by_image(every: PropositionSet, sample: Sample) -> list[list[Proposition]]:
    """By content, since one picture can have two names."""
    groups = defaultdict(list)
    for row in every.propositions:
        groups[sample.image(every.image_path(row)).digest].append(row)
    return [groups[digest] for digest in sample.shuffled(groups)]


@dataclass(frozen=True)
class Split:
    name: str
    probe: DynaHall
    cases: Cases[PropositionCase]
    decoding: ResolvedDecoding
    store: Path
    block_length: int | None = None  # only for a block-diffusion model

    @property
    def requests(self) -> list[Request]:
        return self.probe.requests(self.cases, self.decoding)

    def ask(self, model: Model, method: str, signal: float | None = None) -> list[PropositionItem]:
        """With `signal`, each image keeps that share of its variance, and the rest is noise."""
        print(f"{self.name}, {method}", file=sys.stderr)
        requests = self.requests
        if signal is not None:
            requests = [
                replace(row, image=NoisyImage(cast(ImageFile, row.image), signal)) for row in requests
            ]
        traces = get_traces(model, requests, self.store, Counts())
        replies = (Reply(traces[request].text, traces[request], self.block_length) for request in requests)
        return list(map(self.probe.score, self.cases.drawn, replies))

"""Whether hallucinated mentions attend to the image differently from grounded ones. It is opt-in."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import product
from typing import Annotated, cast

import numpy as np
from pydantic import Field

from reliability_suite import stats
from reliability_suite.common.validation import StrictModel
from reliability_suite.data.settings import DataSettings
from reliability_suite.dimensions.chair.probe import Chair, ChairCase, ChairItem, ChairSettings
from reliability_suite.gates import MetricSpec
from reliability_suite.probes import Context, Dimension, Sample
from reliability_suite.probes.base import Cases, Measurement
from reliability_suite.probes.chance import Answer
from reliability_suite.probes.items import Item, Reply, Table
from reliability_suite.sampling import Decoding
from reliability_suite.sampling.trace import AttentionFigures

_WHEN = ("at_commit", "over_steps")


class AttentionSettings(StrictModel):
    layers: list[Annotated[int, Field(ge=0, strict=True)]] = Field(default_factory=list)
    """The decoder layers to analyse, counted from 0, where an empty list turns the analysis off."""
    images: Annotated[int, Field(ge=1, strict=True)] | None = None
    """The number of images to analyse. By default, CHAIR's."""


class AttentionItem(ChairItem):
    figures: list[dict[str, float]] = Field(
        default_factory=list, exclude=True
    )  # by mention; too many to store


class Attention(Chair):
    name = "attention"
    rescorable = False
    title = "Attention on the image"
    note = (
        "Each metric is the mean for hallucinated mentions minus that for grounded ones. "
        "Intervals are not corrected for their number."
    )

    def __init__(self, settings: AttentionSettings, chair: ChairSettings, data: DataSettings) -> None:
        own = {
            "images": settings.images or chair.images,
            "decoding": Decoding(prefix_cache=False).over(chair.decoding),
        }
        super().__init__(chair.model_copy(update=own), data)
        self.attention = tuple(sorted(set(settings.layers)))
        self._figures = {
            f"layer{layer}_{figure}_{when}": (slot, when, index)
            for (slot, layer), when, (index, figure) in product(
                enumerate(self.attention), _WHEN, enumerate(AttentionFigures._fields)
            )
        }
        self.specs = {key: MetricSpec("Hallucinated minus grounded", unit="amount") for key in self._figures}

    def wanted(self, gates: Collection[str]) -> bool:
        """It has no gate of its own by default, and goes with the commit step's."""
        return super().wanted(gates) or any(gate.startswith(("commit_step.", "chair.")) for gate in gates)

    def graded(self, items: Sequence[ChairItem]) -> list[Answer]:
        return []

    def cases(self, sample: Sample) -> Cases[ChairCase]:
        return replace(super().cases(sample), settings={})

    def score(self, case: ChairCase, reply: Reply) -> AttentionItem:
        item, trace = super().score(case, reply), reply.trace
        assert trace
        figures = [
            {
                key: np.mean([getattr(trace.attention[slot], when)[at][index] for at in mention.positions])
                for key, (slot, when, index) in self._figures.items()
            }
            for mention in item.mentions
            if mention.positions
        ]
        return AttentionItem(**vars(item), figures=figures)

    def aggregate(self, items: Sequence[ChairItem]) -> Measurement:
        mentions = [(item, mention) for item in items for mention in item.mentions if mention.positions]
        figures = [figures for item in cast(list[AttentionItem], items) for figures in item.figures]
        wrong = np.array([mention.hallucinated for _, mention in mentions], bool)
        estimates: dict[str, tuple[stats.Estimate, list[Item]]] = {}
        rows: dict[str, list[float | None]] = {}
        for key in self._figures:
            values = np.array([of_mention[key] for of_mention in figures])
            estimates[key] = stats.mean_diff(values, wrong, [item.image_id for item, _ in mentions]), []
            rows[key] = [float(values[side].mean()) if side.any() else None for side in (wrong, ~wrong)]
        voids = (
            {}
            if wrong.any() and not wrong.all()
            else dict.fromkeys(self.specs, "mentions of one kind are missing")
        )
        table = Table(title="Means", columns=["Hallucinated", "Grounded"], rows=rows, unit="amount")
        return self.measurement(items, estimates, voids, tables=[table])


def _scorers(settings: AttentionSettings, context: Context) -> list[Attention]:
    chair = cast(Chair, context.scorers["chair"])
    return [Attention(settings, chair.settings, context.data)] if settings.layers else []


DIMENSION = Dimension(
    name="attention", settings=AttentionSettings, scorers=_scorers, item=AttentionItem, optional=True
)

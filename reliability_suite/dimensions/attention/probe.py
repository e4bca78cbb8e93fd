"""Whether hallucinated mentions attend to the image differently from grounded ones. It is opt-in."""

from collections.abc import Collection, Sequence
from itertools import product
from typing import Annotated

import numpy as np
from pydantic import Field

from reliability_suite import stats
from reliability_suite.common.validation import StrictModel
from reliability_suite.data.settings import DataSettings
from reliability_suite.dimensions.chair.probe import Chair, ChairItem, ChairSettings
from reliability_suite.gates import MetricSpec
from reliability_suite.probes.base import Measurement
from reliability_suite.probes.chance import Answer
from reliability_suite.probes.items import Item, Table
from reliability_suite.sampling import Decoding, Trace
from reliability_suite.sampling.trace import AttentionFigures

_WHEN = ("at_commit", "over_steps")


class AttentionSettings(StrictModel):
    layers: list[Annotated[int, Field(ge=0, strict=True)]] = Field(default_factory=list)  # none is off
    images: Annotated[int, Field(ge=1, strict=True)] | None = None  # as many as CHAIR


class Attention(Chair):
    name = "attention"
    replays = False
    title = "Attention on the image"
    note = (
        "Each metric is the mean for hallucinated mentions less that for grounded ones. "
        "Intervals are not corrected for their number."
    )

    def __init__(self, settings: AttentionSettings, chair: ChairSettings, data: DataSettings) -> None:
        own = {
            "images": settings.images or chair.images,
            "decoding": Decoding(prefix_cache=False).over(chair.decoding),
        }
        super().__init__(chair.model_copy(update=own), data)
        self.attention = tuple(sorted(set(settings.layers)))
        self._cases = {
            f"layer{layer}_{figure}_{when}": (slot, when, index)
            for (slot, layer), when, (index, figure) in product(
                enumerate(self.attention), _WHEN, enumerate(AttentionFigures._fields)
            )
        }
        self.specs = {key: MetricSpec("Hallucinated less grounded", unit="amount") for key in self._cases}

    def wanted(self, gates: Collection[str]) -> bool:
        """It has no gate of its own by default, and goes with the commit step's."""
        return super().wanted(gates) or any(gate.startswith(("commit_step.", "chair.")) for gate in gates)

    def graded(self, items: Sequence[ChairItem]) -> list[Answer]:
        return []

    def _measure_traces(self, items: Sequence[ChairItem], traces: Sequence[Trace]) -> Measurement:
        mentions = [
            (item, one, trace)
            for item, trace in zip(items, traces, strict=True)
            for one in item.mentions
            if one.positions
        ]
        wrong = np.array([one.hallucinated for _, one, _ in mentions], bool)
        estimates: dict[str, tuple[stats.Estimate, list[Item]]] = {}
        rows: dict[str, list[float | None]] = {}
        for key, (slot, when, index) in self._cases.items():
            values = np.array(
                [
                    np.mean([getattr(trace.attention[slot], when)[at][index] for at in one.positions])
                    for _, one, trace in mentions
                ]
            )
            estimates[key] = stats.mean_diff(values, wrong, [item.image_id for item, _, _ in mentions]), []
            rows[key] = [float(values[side].mean()) if side.any() else None for side in (wrong, ~wrong)]
        voids = (
            {}
            if wrong.any() and not wrong.all()
            else dict.fromkeys(self.specs, "mentions of one kind are missing")
        )
        table = Table(title="Means", columns=["Hallucinated", "Grounded"], rows=rows, unit="amount")
        return self._measurement(items, estimates, voids, tables=[table])

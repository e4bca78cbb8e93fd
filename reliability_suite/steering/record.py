"""steering.json: PGS beside its controls, on the test split."""

from collections.abc import Sequence
from typing import Self

from pydantic import BaseModel

from reliability_suite import stats
from reliability_suite.dimensions.dynahall import measures
from reliability_suite.dimensions.dynahall.protocol import PropositionItem
from reliability_suite.results import Reach, Study
from reliability_suite.sampling import ResolvedDecoding
from reliability_suite.stats.clusters import Interval

# Each rate, with the label of the propositions that it counts.
RATES = {"false_positive_rate": ("no",), "false_negative_rate": ("yes",), "accuracy": ("yes", "no")}


def change(rate: str, before: Sequence[PropositionItem], after: Sequence[PropositionItem]) -> Interval:
    """The change in a rate, paired on the same propositions and clustered by image."""
    pairs = [pair for pair in zip(before, after, strict=True) if pair[0].label in RATES[rate]]
    was, now = (
        [(item.reading == item.label) == (rate == "accuracy") for item in side]
        for side in zip(*pairs, strict=True)
    )
    return stats.paired_rate_diff(was, now, [item.image_hash for item, _ in pairs]).interval


class Method(BaseModel):
    strength: float | None = None
    rates: dict[str, Interval]
    against: str | None = None  # the method that `changes` compares with
    changes: dict[str, Interval] = {}

    @classmethod
    def of(cls, items: Sequence[PropositionItem], strength: float | None = None) -> Self:
        return cls(
            strength=strength,
            rates={key: measures.measure(key, items)[0].interval for key in (*RATES, "yes_rate")},
        )


class Head(BaseModel):
    layer: int
    head: int
    steerability: float
    selectivity: float


class SteeringStudy(Study):
    decoding: ResolvedDecoding
    data_hashes: dict[str, str]
    calibration_ids: list[str]
    test_ids: list[str]
    calibration_counts: dict[str, int]
    position: int
    heads: list[Head]
    strength: float
    calibration_accuracy: list[tuple[float, float]]  # by strength
    reach: Reach
    methods: dict[str, Method]
    beyond_thresholds: dict[str, Interval]  # PGS's false-negative rate minus each control's
    frontier: list[tuple[float, float]]

    @property
    def beats_thresholds(self) -> bool:
        return all(gap.high is not None and gap.high < 0 for gap in self.beyond_thresholds.values())

"""Bar charts, placed for the templates to draw."""

from collections.abc import Mapping
from typing import NamedTuple

from reliability_suite.gates import Metric
from reliability_suite.report import wording


class Amount(NamedTuple):
    text: str
    value: float
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, metric: Metric | float) -> "Amount":
        if not isinstance(metric, Metric):
            return cls(wording.number(metric, "rate"), metric)
        text = "void" if metric.void else wording.value(metric)
        return cls(text, metric.value or 0, metric.low, metric.high)


class Bar(NamedTuple):
    """Places are in percent of the panel's width."""

    label: str
    text: str
    start: float
    width: float
    interval: tuple[float, float] | None


class Panel(NamedTuple):
    title: str
    bars: list[Bar]


def panel(title: str, amounts: Mapping[str, Amount], reach: float = 0) -> Panel:
    """Bars start at zero, on an axis that holds them all and goes at least to `reach`."""
    ends = (
        end
        for amount in amounts.values()
        for end in (amount.value, amount.low, amount.high)
        if end is not None
    )
    places = [0, reach, *ends]
    left, right = min(places), max(places)

    def at(place: float) -> float:
        return round(100 * (place - left) / (right - left or 1), 1)

    return Panel(
        title,
        [
            Bar(
                label,
                amount.text,
                at(min(amount.value, 0)),
                at(left + abs(amount.value)),
                None if amount.low is None or amount.high is None else (at(amount.low), at(amount.high)),
            )
            for label, amount in amounts.items()
        ],
    )

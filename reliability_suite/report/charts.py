"""Placing lines and points on axes, for the templates to draw as SVG."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

WIDTH, HEIGHT = 360, 220
_LEFT, _RIGHT, _TOP, _BOTTOM = 54, 12, 8, 36
_MOST_TICKS = 5

Point = tuple[float, float]


class Axis(NamedTuple):
    ticks: list[float]
    start: float  # this and the next are in the drawing's units
    end: float

    def at(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + share * (self.end - self.start), 1)


class Axes(NamedTuple):
    x: Axis
    y: Axis

    def within(self, points: Iterable[Point]) -> list[Point]:
        return [(x, y) for x, y in points if x <= self.x.ticks[-1] and y <= self.y.ticks[-1]]

    def path(self, points: Iterable[Point]) -> str:
        return " ".join(f"{self.x.at(x)},{self.y.at(y)}" for x, y in points)


def axes(
    points: Iterable[Point], height: int = HEIGHT, *, whole_x: bool = False, origin: bool = True
) -> Axes:
    """Axes that hold the points and, unless told otherwise, the origin."""
    xs, ys = zip(*([(0.0, 0.0), *points] if origin else points), strict=True)
    return Axes(
        Axis(_ticks(xs, finest=1 if whole_x else 0), _LEFT, WIDTH - _RIGHT),
        Axis(_ticks(ys), height - _BOTTOM, _TOP),
    )


def _ticks(values: Sequence[float], finest: float = 0) -> list[float]:
    low, high = min(values), max(values)
    if low == high:
        return [low, low + 1]
    rough = max((high - low) / _MOST_TICKS, finest)
    scale = 10.0 ** math.floor(math.log10(rough))
    step = next(size * scale for size in (1, 2, 5, 10) if size * scale >= rough)
    return [index * step for index in range(math.floor(low / step), math.ceil(high / step - 1e-9) + 1)]

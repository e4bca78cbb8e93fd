"""Limits, as a config's [gates] table writes them."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PlainSerializer, model_validator

from reliability_suite.common.validation import StrictModel


def _from_percent(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value.strip().endswith("%"):
        try:
            return float(f"{value.strip()[:-1].strip()}e-2")  # exact, where dividing by 100 is not
        except ValueError:
            pass
    raise ValueError(f'{value!r} is neither a number nor a percentage such as "32%"')


Bound = Annotated[float, Field(strict=True), BeforeValidator(_from_percent)]


class Limit(StrictModel):
    min: Bound | None = None
    """The lowest value that passes, which for a rate is a fraction or a percentage such as `"32%"`."""
    max: Bound | None = None
    """The highest value that passes, which for a rate is a fraction or a percentage such as `"32%"`."""

    @model_validator(mode="after")
    def _can_be_met_and_missed(self) -> Self:
        if all(value is None for _, value in self):
            raise ValueError('a limit needs min, max or both; "off" turns a gate off')
        if self.bounds != sorted(self.bounds):
            raise ValueError(f"min {self.min} is above max {self.max}")
        return self

    @property
    def bounds(self) -> list[float]:
        return [bound for bound in (self.min, self.max) if bound is not None]

    def admits(self, value: float) -> bool:
        return (self.min is None or value >= self.min) and (self.max is None or value <= self.max)

    def side(self, value: float) -> int:
        """1 above the limit, -1 below it, and 0 within."""
        return 0 if self.admits(value) else 1 if self.max is not None and value > self.max else -1


class Entry(Limit):
    """Any of a limit, a regression's tolerance, and the worsening that a known failure must rule out."""

    tolerance: Annotated[Bound, Field(ge=0)] | None = None
    """How far the metric may worsen from the baseline without counting as a regression. By default, 0.01."""
    rule_out: Annotated[Bound, Field(ge=0)] | None = None
    """The worsening from the baseline that a known failure must exclude in order to pass. By default, a value
    for each gate and profile."""


def _entries(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML nests a dotted key that has no quotes; undo that."""
    for key, value in table.items():
        if (
            isinstance(value, dict)
            and value
            and all(isinstance(v, dict) or v == "off" for v in value.values())
        ):
            yield from _entries(value, f"{prefix}{key}.")
        elif isinstance(value, dict | Entry) or value in ("off", None):
            yield f"{prefix}{key}", None if value == "off" else value
        else:
            raise ValueError(f'{prefix}{key} must be "off" or a limit such as {{ max = 0.1 }}, not {value!r}')


# Metric pattern to entry; None is "off".
GateTable = Annotated[
    dict[str, Annotated[Entry | None, PlainSerializer(lambda limit: limit.model_dump() if limit else "off")]],
    BeforeValidator(lambda table: dict(_entries(table)) if isinstance(table, dict) else table),
]

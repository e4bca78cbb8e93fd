"""A stored run, scored again by this version, on all of its items or on some."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path, PurePath

from pydantic import ValidationError

from reliability_suite.common.validation import explain
from reliability_suite.errors import DataError
from reliability_suite.gates import Metric
from reliability_suite.probes.base import (
    Analysis,
    Dimension,
    Measurement,
    Probe,
    families_at_chance,
    family,
    sources_of,
)
from reliability_suite.probes.items import Item, Section
from reliability_suite.results import Evidence, Results, read_results
from reliability_suite.verdict import UNFINISHED

Ids = Mapping[str, Sequence[str]]  # by section


def read_finished(run: Path) -> Results:
    results = read_results(run)
    if results.stopped or results.error == UNFINISHED:
        raise DataError(f"the run in {run} did not finish, so nothing can be compared with it")
    if results.verdict == "error":
        raise DataError(
            f"the run in {run} ended in an error, so nothing can be compared with it: {results.reason}"
        )
    return results


class RescoredRun:
    def __init__(self, name: str, evidence: Evidence, dimensions: Mapping[str, Dimension]) -> None:
        self.name, self.evidence, self.dimensions = name, evidence, dimensions
        self._items: dict[str, dict[str, Item]] = {}
        self._measured: dict[tuple[str, tuple[str, ...]], Measurement | None] = {}

    @property
    def probes(self) -> dict[str, Probe]:
        """Those that the run has, and whose items hold enough to score them again."""
        return {
            name: one
            for name, one in self.dimensions.items()
            if isinstance(one, Probe) and one.replays and name in self.evidence.sections
        }

    def items(self, name: str) -> dict[str, Item]:
        if name not in self._items:
            stored = self.evidence.sections[name].items
            try:
                self._items[name] = {one.id: _portable(self.probes[name].rescored(one)) for one in stored}
            except ValidationError as error:
                raise DataError(f"{self.name} is damaged: in an item of {name}, {explain(error)}") from None
        return self._items[name]

    def measure(self, dimension: Dimension, ids: Ids) -> Measurement | None:
        """None if the run lacks the dimension, or these items are too few."""
        probes = sources_of(dimension)
        if dimension.name not in self.evidence.sections or not all(ids.get(one.name) for one in probes):
            return None
        key = dimension.name, tuple(ids[probes[0].name])
        if key not in self._measured:
            self._measured[key] = self._measure(
                dimension, [self._section(one.name, key[1]) for one in probes]
            )
        return self._measured[key]

    def own(self, name: str) -> Metric | None:
        """A metric on all of this run's items. None if it has no value that says anything."""
        stored = self.evidence.metrics.get(name)
        if stored is None or stored.skip:
            return None
        dimension = self.dimensions.get(self.evidence.section_of(name))
        found = dimension and self.measure(dimension, self._ids)
        metric = found.metrics.get(name, stored) if found else stored
        return None if metric.value is None or metric.void or metric.skip else metric

    def broken(self, name: str) -> str | None:
        """Why this run is too broken to excuse a miss of this metric."""
        if chance := self._at_chance.get(family(name)):
            return f"in the baseline, {chance}"
        return None if (metric := self.own(name)) and metric.excusable else "the baseline is broken here"

    @cached_property
    def _ids(self) -> Ids:
        return {name: list(self.items(name)) for name in self.probes}

    @cached_property
    def _at_chance(self) -> dict[str, str]:
        return families_at_chance({one: [*self.items(name).values()] for name, one in self.probes.items()})

    def _measure(self, dimension: Dimension, sections: Sequence[Section]) -> Measurement | None:
        if isinstance(dimension, Analysis):
            return dimension.derive_again(sections, self.evidence.sections[dimension.name])
        return self.probes[dimension.name].measure_again(sections[0].items)

    def _section(self, name: str, ids: Sequence[str]) -> Section:
        items = self.items(name)
        return self.evidence.sections[name].model_copy(
            update={"items": [items[one] for one in ids if one in items]}
        )


def _portable(item: Item) -> Item:
    """Items are clustered by image, whose path differs between machines."""
    item.image = item.image_hash or PurePath(item.image).name
    return item

"""A stored run, scored again by this version, on all of its items or on some."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path, PurePath

from reliability_suite.errors import DataError
from reliability_suite.gates import Metric
from reliability_suite.probes.base import (
    Analysis,
    AnyProbe,
    Measurement,
    Probe,
    Scorer,
    dimensions_at_chance,
    sources_of,
)
from reliability_suite.probes.items import Case, Item, Reply, Section, dimension_of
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
    def __init__(self, name: str, evidence: Evidence, scorers: Mapping[str, Scorer]) -> None:
        self.name, self.evidence, self.scorers = name, evidence, scorers
        self._items: dict[str, dict[str, Item]] = {}
        self._measured: dict[tuple[str, tuple[str, ...]], Measurement | None] = {}

    @property
    def probes(self) -> dict[str, AnyProbe]:
        """Those that the run has, and whose items hold enough to score them again."""
        return {
            name: probe
            for name, probe in self.scorers.items()
            if isinstance(probe, Probe) and probe.rescorable and name in self.evidence.sections
        }

    def items(self, name: str) -> dict[str, Item]:
        if name not in self._items:
            probe, stored = self.probes[name], self.evidence.sections[name]
            self._items[name] = {
                item.id: probe.score(item, Reply(item.reply, item.trace, stored.block_length))
                for item in stored.items
            }
            for item in self._items[name].values():
                item.image = image_identity(item)  # some probes cluster by it
        return self._items[name]

    def measure(self, scorer: Scorer, ids: Ids) -> Measurement | None:
        """None if the run lacks the section, or these items are too few."""
        probes = sources_of(scorer)
        if scorer.name not in self.evidence.sections or not all(ids.get(probe.name) for probe in probes):
            return None
        key = scorer.name, tuple(ids[probes[0].name])
        if key not in self._measured:
            self._measured[key] = self._measure(
                scorer, [self._section(probe.name, key[1]) for probe in probes]
            )
        return self._measured[key]

    def own(self, name: str) -> Metric | None:
        """A metric on all of this run's items. None if it has no value that says anything."""
        stored = self.evidence.metrics.get(name)
        if stored is None or stored.skip:
            return None
        scorer = self.scorers.get(self.evidence.section_of(name))
        found = scorer and self.measure(scorer, self._ids)
        metric = found.metrics.get(name, stored) if found else stored
        return None if metric.value is None or metric.void or metric.skip else metric

    def broken(self, name: str) -> str | None:
        """Why this run is too broken to excuse a miss of this metric."""
        if chance := self._at_chance.get(dimension_of(name)):
            return f"in the baseline, {chance}"
        if (metric := self.own(name)) and metric.no_default:
            return f"in the baseline, {metric.no_default}"
        return None if metric and metric.excusable else "the baseline is broken here"

    @cached_property
    def _ids(self) -> Ids:
        return {name: list(self.items(name)) for name in self.probes}

    @cached_property
    def _at_chance(self) -> dict[str, str]:
        return dimensions_at_chance(
            {probe: [*self.items(name).values()] for name, probe in self.probes.items()}
        )

    def _measure(self, scorer: Scorer, sections: Sequence[Section]) -> Measurement | None:
        if isinstance(scorer, Analysis):
            return scorer.derive_again(sections, self.evidence.sections[scorer.name])
        probe, items = self.probes[scorer.name], sections[0].items
        return probe.aggregate(items) if probe.enough(items) else None

    def _section(self, name: str, ids: Sequence[str]) -> Section:
        items = self.items(name)
        return self.evidence.sections[name].model_copy(
            update={"items": [items[key] for key in ids if key in items]}
        )


def image_identity(case: Case) -> str:
    """What tells an image on any machine, as its path does not."""
    return case.image_hash or PurePath(case.image).name

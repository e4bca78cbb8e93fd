"""From traces to a run's evidence, for the whole sample or for as much of it as has been decoded."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from reliability_suite.gates import Gate, Metric
from reliability_suite.models import Request
from reliability_suite.probes.base import Analysis, Dimension, Measurement, Plan, Probe, families_at_chance
from reliability_suite.probes.items import Section
from reliability_suite.results import Comparison, Evidence
from reliability_suite.runs.stopping import LOOKS, settled, sizes_at_looks
from reliability_suite.sampling import Trace
from reliability_suite.tracking.comparison import ALPHA, compare
from reliability_suite.tracking.rescoring import RescoredRun

THIS_RUN = "this run"


@dataclass(frozen=True)
class Measuring:
    evidence: Evidence
    dimensions: Sequence[Dimension]  # an analysis comes after its sources
    plans: Mapping[str, Plan]
    requests: Mapping[Probe, Sequence[Request]]
    skips: Mapping[str, str]
    gates: Mapping[str, Gate]  # those selected
    baseline: RescoredRun | None

    def whole(self, traces: Mapping[Request, Trace]) -> None:
        for one in self.dimensions:
            if isinstance(one, Probe):
                self._observe(one, [traces[request] for request in self.requests[one]])
            elif isinstance(one, Analysis):
                self._derive(one)
        sections = self.evidence.sections
        self.evidence.at_chance = families_at_chance({one: sections[one.name].items for one in self.requests})
        self.evidence.baseline = self._compared(self.evidence, ALPHA)

    def until_settled(self, traces: Mapping[Request, Trace]) -> Iterator[Sequence[Request]]:
        """The requests, a tenth of a probe at a time. `traces` must have a lot before the next is taken."""
        by_cost = sorted(
            self.requests, key=lambda probe: sum(one.decoding.steps for one in self.requests[probe])
        )
        sizes = {
            probe: sizes_at_looks(len(self.requests[probe]), self.plans[probe.name].stride)
            for probe in by_cost
        }
        for look in range(LOOKS):
            for turn, probe in enumerate(by_cost, start=1):
                asked = self.requests[probe][: sizes[probe][look]]
                yield asked
                if (look, turn) == (LOOKS - 1, len(by_cost)):
                    return  # nothing is left to save
                self._observe(probe, [traces[request] for request in asked])
                ready = [
                    one
                    for one in self.dimensions
                    if isinstance(one, Analysis)
                    and probe in one.sources
                    and {*one.sources} <= {*by_cost[:turn]}
                ]
                for analysis in ready:
                    self._derive(analysis)
                if failures := self._settled([probe, *ready], len(asked) / len(self.requests[probe])):
                    self.evidence.stopped = failures
                    return

    def _settled(self, dimensions: Sequence[Dimension], share: float) -> list[str]:
        evidence, baseline = self.evidence, self.baseline
        sections = {one.name: evidence.sections[one.name] for one in dimensions}
        for one in dimensions:
            sources = one.sources if isinstance(one, Analysis) else []
            sections |= {source.name: evidence.sections[source.name] for source in sources}
        evidence.baseline = self._compared(evidence.model_copy(update={"sections": sections}), ALPHA / LOOKS)
        changes = evidence.baseline.changes if evidence.baseline else {}
        return [
            name
            for one in dimensions
            for name in one.metrics
            if name in self.gates
            and settled(
                self.gates[name],
                evidence.metrics[name],
                share,
                changes.get(name),
                baseline.own(name) if baseline else None,
            )
        ]

    def _compared(self, evidence: Evidence, alpha: float) -> Comparison | None:
        if self.baseline is None:
            return None
        return compare(
            self.baseline, RescoredRun(THIS_RUN, evidence, self.baseline.dimensions), self.gates, alpha
        )

    def _observe(self, probe: Probe, traces: Sequence[Trace]) -> None:
        plan = self.plans[probe.name]
        found = plan.measure(traces)
        decoding = self.requests[probe][0].decoding
        self._record(
            probe,
            found,
            probe.section(
                found,
                full_size=plan.full_size,
                data_hashes=plan.data_hashes,
                data_size=plan.data_size,
                decoding=decoding,
            ),
        )

    def _derive(self, analysis: Analysis) -> None:
        sections = [self.evidence.sections[source.name] for source in analysis.sources]
        applies = not analysis.metrics.keys() <= self.skips.keys()
        found = analysis.derive(sections) if applies else Measurement([], {})
        source = analysis.sources[0].name
        self._record(
            analysis,
            found,
            analysis.section(found, full_size=len(found.items), data_hashes={}, source=source),
        )

    def _record(self, dimension: Dimension, found: Measurement, section: Section) -> None:
        self.evidence.sections[dimension.name] = section
        self.evidence.metrics |= found.metrics | {
            name: Metric(
                value=None,
                low=None,
                high=None,
                n=0,
                unit=spec.unit,
                meaning=spec.meaning,
                skip=self.skips[name],
            )
            for name, spec in dimension.metrics.items()
            if name in self.skips
        }

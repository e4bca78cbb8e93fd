"""One model's run through an evaluator's plan: resolve the decodings, generate, and score."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from reliability_suite.adapters import Adapter
from reliability_suite.common import demo
from reliability_suite.common.gc_control import gc_disabled
from reliability_suite.errors import SettingsError
from reliability_suite.gates import Metric
from reliability_suite.models import Model, ModelOptions, Request, open_model
from reliability_suite.probes.base import (
    Analysis,
    AnyProbe,
    Measurement,
    Probe,
    Scorer,
    dimensions_at_chance,
    sources_of,
)
from reliability_suite.probes.items import Reply, Section, dimension_of
from reliability_suite.results import Comparison, Evidence, ModelRecord, Results
from reliability_suite.runs.generation import Generation, generation
from reliability_suite.runs.preflight import Preflight
from reliability_suite.runs.process_group import ProcessGroup, SilentGroup
from reliability_suite.runs.steered import steering_record
from reliability_suite.runs.steps import training_step
from reliability_suite.runs.stopping import until_settled
from reliability_suite.sampling import ResolvedDecoding, Trace
from reliability_suite.tracking.comparison import ALPHA, compare
from reliability_suite.tracking.rescoring import RescoredRun
from reliability_suite.verdict import conclude, incomplete, nothing_measured

if TYPE_CHECKING:
    from reliability_suite.runs.evaluator import Evaluator

THIS_RUN = "this run"


def model_record(model: Model) -> ModelRecord:
    return ModelRecord(
        family=model.family,
        checkpoint_hash=model.checkpoint_hash,
        fingerprint=model.fingerprint,
        device=model.options.device,
        dtype=model.options.dtype,
    )


class Run:
    def __init__(self, evaluator: "Evaluator", path: str | None = None, step: int | None = None) -> None:
        """`path` and `step` take the place of the settings' own."""
        if step is not None and not (isinstance(step, Integral) and step >= 0):
            raise SettingsError(f"step is {step!r}; it must be a whole number, 0 or more")
        self.evaluator, settings = evaluator, evaluator.settings
        given = {"path": path, "step": None if step is None else int(step)}
        named = settings.model.model_copy(
            update={key: value for key, value in given.items() if value is not None}
        )
        self.settings = settings.model_copy(update={"model": named})
        self.evidence = Evidence(
            subject=named.path or "unknown",
            step=self._step(),
            demo=demo.is_demo(settings.model.path),
            selected=evaluator.selected,
            settings=self.settings.model_dump(mode="json") | {"limit": evaluator.limit},
        )
        self.requests: dict[AnyProbe, list[Request]] = {}
        self._skips: dict[str, str] = {}
        self._sees_later_blocks = True
        self._planned = False

    def select(self, gates: Sequence[str]) -> None:
        """For pytest, which knows its gates only once it has collected the tests."""
        self.evaluator.select(gates)
        self.evidence.selected = list(gates)

    def plan(self) -> None:
        """Once for each run, since another judge may have come to answer under the same name."""
        if not self._planned:
            self.evaluator.plan()
            self._planned = True

    def named_model(self) -> Model:
        return self.adopt(self.settings.model.source())

    def adopt(self, supplied: object) -> Model:
        """Open a checkpoint, or take up an object of the user's, which runs where it lies."""
        named = self.settings.model
        if isinstance(supplied, str | PathLike):
            return open_model(supplied, named.options)
        # Steering that the object cannot take is refused, never dropped.
        steering = None if isinstance(supplied, Model) and supplied.steering else named.steering
        options = ModelOptions(batch_size=named.batch_size, steering=steering)
        if not isinstance(supplied, Model | Adapter):
            options = named.options.model_copy(
                update={"device": None, "dtype": None, "base": named.base or named.path}
            )
        return open_model(supplied, options)

    def measure(self, model: Model, *, preflight: bool = True) -> Evidence:
        self.plan()
        group = SilentGroup() if self.evaluator.quiet else ProcessGroup()
        with self.generated(model, group, preflight=preflight) as work:
            self.score(work.traces(), model)
        return self.evidence

    def results(self) -> Results:
        return conclude(
            self.evidence, self.settings.checklist, require_complete=self.evaluator.require_complete
        )

    @contextmanager
    def generated(self, model: Model, group: ProcessGroup, *, preflight: bool = True) -> Iterator[Generation]:
        """Do this process's part of the decoding, and keep the whole group's traces from being pruned."""
        evidence, drawn = self.evidence, self.evaluator.cases
        if evidence.demo and not demo.is_demo(model.name):
            raise SettingsError(f"{model.name} would be scored on the demo's data; name yours with --data")
        decodings = {probe: self.decoding(probe, model) for probe in drawn}
        self._sees_later_blocks = model.sees_later_blocks
        self._skips = self._inapplicable(model, decodings)
        for probe, cases in drawn.items():
            self.requests[probe] = probe.requests(cases, decodings[probe])
            if cases.settings:
                evidence.settings[dimension_of(probe.name)] |= cases.settings
        evidence.subject, evidence.model = model.name, model_record(model)
        evidence.step = self._step()  # until it was hashed, the checkpoint was free to change

        everything = [request for requests in self.requests.values() for request in requests]
        checks = Preflight(model, self.requests) if everything and preflight else None
        evidence.first_contact = checks.record if checks else None
        with generation(model, everything, self.settings.store, evidence.counts, group) as work:
            work.decode(checks, partial(until_settled, self) if self.evaluator.stop_early else None)
            yield work

    @gc_disabled()
    def score(self, traces: Mapping[Request, Trace], model: Model) -> None:
        evidence = self.evidence
        if not evidence.stopped:
            for scorer in self.evaluator.needed:
                if isinstance(scorer, Analysis):
                    self.derive(scorer)
                elif isinstance(scorer, Probe):
                    self.score_probe(scorer, [traces[request] for request in self.requests[scorer]])
        # Looks at part of the sample come in order of cost.
        sections = evidence.sections = {
            name: evidence.sections[name] for name in self.evaluator.scorers if name in evidence.sections
        }
        items = {probe: sections[probe.name].items for probe in self.requests if probe.name in sections}
        if not evidence.stopped:
            evidence.at_chance = dimensions_at_chance(items)
            evidence.baseline = self.compared(sections, ALPHA)
        if model.steering:
            evidence.steering = steering_record(model.steering, items)
        model.check_unchanged()  # the verdict will be taken as one on what the path holds now

    def score_probe(self, probe: AnyProbe, traces: Sequence[Trace]) -> None:
        """From the traces of its first cases, or of all."""
        decoding, whole = self.requests[probe][0].decoding, self._sees_later_blocks
        replies = (Reply(trace.text, trace, None if whole else decoding.block_length) for trace in traces)
        cases = self.evaluator.cases[probe]
        self._record(probe, *probe.answered(cases, replies, decoding=decoding, sees_later_blocks=whole))

    def derive(self, analysis: Analysis) -> None:
        sections = [self.evidence.sections[source.name] for source in analysis.sources]
        applies = not analysis.metrics.keys() <= self._skips.keys()
        found = analysis.derive(sections) if applies else Measurement([], {})
        facts = {"full_size": len(found.items), "data_hashes": {}, "source": analysis.sources[0].name}
        self._record(analysis, found, analysis.section(found, **facts))

    def compared(self, sections: Mapping[str, Section], alpha: float) -> Comparison | None:
        """These sections against the baseline's, if there is one."""
        if (baseline := self.evaluator.baseline) is None:
            return None
        own = RescoredRun(THIS_RUN, self.evidence.model_copy(update={"sections": sections}), baseline.scorers)
        return compare(baseline, own, self.evaluator.gates, alpha)

    def decoding(self, probe: AnyProbe, model: Model) -> ResolvedDecoding:
        try:
            resolved = model.resolve(self.settings.decoding_for(probe), probe.task)
            model.check_recordable(resolved, probe.attention, probe.answers)
        except SettingsError as error:
            raise SettingsError(f"{probe.name}: {error}") from None
        return resolved

    def _step(self) -> int | None:
        step, path = self.settings.model.step, self.settings.model.path
        return training_step(Path(path)) if step is None and path else step

    def _inapplicable(self, model: Model, decodings: Mapping[AnyProbe, ResolvedDecoding]) -> dict[str, str]:
        """The metrics to skip, with the reasons. If that dooms the run, it ends here and not hours later."""
        skips: dict[str, str] = {}
        for scorer in self.evaluator.needed:
            reasons = {**scorer.inapplicable(decodings[sources_of(scorer)[0]])}
            for key, spec in scorer.specs.items():
                if spec.needs and spec.needs not in model.records:
                    reasons[key] = model.why_unrecorded
            skips |= {f"{scorer.name}.{key}": reason for key, reason in reasons.items()}
        gates = {name: skips[name] for name in self.evidence.selected if name in skips}
        if gates and len(gates) == len(self.evidence.selected):
            raise SettingsError(nothing_measured(gates))
        for name, gate in () if model.sees_later_blocks else self.evaluator.gates.items():
            if gate.source == "default" and (reason := self.settings.specs[name].no_default_in_blocks):
                gates.setdefault(name, reason)
        if gates and self.evaluator.require_complete:
            raise SettingsError(incomplete([], gates))
        return skips

    def _record(self, scorer: Scorer, found: Measurement, section: Section) -> None:
        self.evidence.sections[scorer.name] = section
        self.evidence.metrics |= found.metrics | {
            name: Metric(
                value=None, low=None, high=None, n=0, unit=spec.unit, meaning=spec.meaning, skip=reason
            )
            for name, spec in scorer.metrics.items()
            if (reason := self._skips.get(name))
        }

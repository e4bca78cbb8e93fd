"""One run of a model through the dimensions that its selected gates need."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path

from reliability_suite.adapters import Adapter
from reliability_suite.common import demo
from reliability_suite.common.gc_control import gc_disabled
from reliability_suite.config import Settings
from reliability_suite.dimensions.chair.probe import Chair
from reliability_suite.errors import DataError, SettingsError
from reliability_suite.gates import Gate
from reliability_suite.models import Model, ModelOptions, Request, open_model
from reliability_suite.probes.base import Analysis, Dimension, Plan, Probe, Sample, sources_of
from reliability_suite.results import Evidence, ModelRecord
from reliability_suite.runs.generation import generation
from reliability_suite.runs.preflight import Preflight
from reliability_suite.runs.process_group import ProcessGroup
from reliability_suite.runs.scoring import THIS_RUN, Measuring
from reliability_suite.runs.steered import steering_record
from reliability_suite.runs.steps import training_step
from reliability_suite.sampling import ResolvedDecoding, Trace
from reliability_suite.tracking.pairing import nothing_shared, shared_ids
from reliability_suite.tracking.rescoring import RescoredRun, read_finished
from reliability_suite.verdict import Size, incomplete, nothing_measured, omissions, uncompared


def model_record(model: Model) -> ModelRecord:
    return ModelRecord(
        family=model.family,
        checkpoint_hash=model.checkpoint_hash,
        fingerprint=model.fingerprint,
        device=model.options.device,
        dtype=model.options.dtype,
    )


class Run:
    def __init__(
        self,
        settings: Settings,
        *,
        limit: int | None = None,
        require_complete: bool = False,
        baseline: Path | None = None,
        stop_early: bool = False,
    ) -> None:
        if limit is not None and limit < 1:
            raise SettingsError(f"limit is {limit}; it must be at least 1")
        self.settings = settings
        self.require_complete = require_complete
        self._limit, self._stop_early = limit, stop_early
        self._baseline = (
            RescoredRun(str(baseline), read_finished(baseline), settings.dimensions) if baseline else None
        )
        self.evidence = Evidence(
            subject=settings.model.path or "unknown",
            step=self._step(),
            demo=demo.is_demo(settings.model.path),
            settings=settings.model_dump(mode="json") | {"limit": limit},
        )

    def _step(self) -> int | None:
        step, path = self.settings.model.step, self.settings.model.path
        return training_step(Path(path)) if step is None and path else step

    @property
    def _dimensions(self) -> list[Dimension]:
        """Those that are wanted, and those that they read."""
        every = self.settings.dimensions.values()
        wanted = [one for one in every if one.wanted(self.evidence.selected)]
        sources = [source for one in wanted if isinstance(one, Analysis) for source in one.sources]
        return [one for one in every if one in wanted or one in sources]

    @property
    def _gates(self) -> dict[str, Gate]:
        return {
            name: gate for name, gate in self.settings.checklist.items() if name in self.evidence.selected
        }

    def samples(self) -> dict[Probe, Sample]:
        """What each probe of the run is to draw."""
        sample, profile = Sample(self.settings.seed, gates=self.evidence.selected), self.settings.profile
        return {
            one: replace(sample, limit=min(filter(None, (self._limit, one.sizes.get(profile))), default=None))
            for one in self._dimensions
            if isinstance(one, Probe)
        }

    def plan(self, *, analyses: bool = True) -> dict[str, Plan]:
        """Read and check the data, and for `analyses` try the judge. That needs no model."""
        selected = self.evidence.selected
        plans = {probe.name: probe.plan(sample) for probe, sample in self.samples().items()}
        sizes = {
            name: Size(len(plan.questions), plan.full_size, self.settings.dimensions[name].sizes["smoke"])
            for name, plan in plans.items()
        }
        if self.require_complete and (left_out := omissions(self.settings.checklist, selected, sizes)):
            raise SettingsError(incomplete(left_out, {}))
        if isinstance(chair := self.settings.dimensions["chair"], Chair) and chair.name in plans:
            self.evidence.settings["chair"]["objects"] = chair.own_objects
        if self._baseline and plans:
            self._check_comparable(self._baseline, plans)
        for one in self._dimensions:
            if analyses and isinstance(one, Analysis):
                one.prepare(selected, [plans[source.name] for source in one.sources])
        return plans

    def _check_comparable(self, baseline: RescoredRun, plans: Mapping[str, Plan]) -> None:
        dimensions = self.settings.dimensions
        sections = {
            name: dimensions[name].section(
                plan.unanswered(), full_size=plan.full_size, data_hashes=plan.data_hashes
            )
            for name, plan in plans.items()
            if dimensions[name].replays
        }
        shared = shared_ids(
            baseline,
            RescoredRun(THIS_RUN, self.evidence.model_copy(update={"sections": sections}), dimensions),
        )
        if not any(shared.values()):
            raise DataError(nothing_shared(THIS_RUN, baseline.name))
        sizes = {name: (len(shared.get(name, ())), len(one.items)) for name, one in sections.items()}
        if self.require_complete and (left_out := uncompared(sizes)):
            raise SettingsError(incomplete(left_out, {}))

    def adopt(self, supplied: object) -> Model:
        """The model for an object that the user's code handed over. It runs where it lies."""
        named = self.settings.model
        # Steering that the object cannot take is refused, never dropped.
        steering = None if isinstance(supplied, Model) and supplied.steering else named.steering
        options = ModelOptions(batch_size=named.batch_size, steering=steering)
        if isinstance(supplied, str | PathLike):
            options = named.options
        elif not isinstance(supplied, Model) and Adapter not in type(supplied).__mro__:
            options = named.options.model_copy(
                update={"device": None, "dtype": None, "base": named.base or named.path}
            )
        return open_model(supplied, options)

    def measure(self, plans: Mapping[str, Plan], model: Model, *, greet: bool = True) -> Evidence:
        with self.decoded(plans, model, ProcessGroup(), greet=greet) as score:
            score()
        return self.evidence

    @contextmanager
    def decoded(
        self, plans: Mapping[str, Plan], model: Model, team: ProcessGroup, *, greet: bool = True
    ) -> Iterator[Callable[[], None]]:
        """Do this process's part of the decoding. Gives the call that scores the whole team's traces."""
        evidence = self.evidence
        if evidence.demo and not demo.is_demo(model.name):
            raise SettingsError(f"{model.name} would be scored on the demo's data; name yours with --data")
        probes = [one for one in self._dimensions if isinstance(one, Probe)]
        decodings = {probe.name: self.decoding(probe, model) for probe in probes}
        skips = self._skips(model, decodings)
        requests = {probe: probe.requests(plans[probe.name], decodings[probe.name]) for probe in probes}
        evidence.subject = model.name
        evidence.model = model_record(model)
        evidence.step = self._step()  # until it was hashed, the checkpoint was free to change

        everything = [request for some in requests.values() for request in some]
        preflight = Preflight(model, requests) if everything and greet else None
        evidence.first_contact = preflight.record if preflight else None
        measuring = Measuring(evidence, self._dimensions, plans, requests, skips, self._gates, self._baseline)
        with generation(model, everything, self.settings.store, evidence.counts, team) as work:
            work.decode(preflight, measuring.until_settled if self._stop_early else None)
            yield lambda: self._score(measuring, work.traces(), model)

    @gc_disabled()
    def _score(self, measuring: Measuring, traces: Mapping[Request, Trace], model: Model) -> None:
        evidence = self.evidence
        if not evidence.stopped:
            measuring.whole(traces)
        # Looks at part of the sample come in order of cost.
        evidence.sections = {
            name: evidence.sections[name] for name in self.settings.dimensions if name in evidence.sections
        }
        if model.steering:
            replies = {
                probe: evidence.sections[probe.name].items
                for probe in measuring.requests
                if probe.name in evidence.sections
            }
            evidence.steering = steering_record(model.steering, replies)
        model.check_unchanged()  # the verdict will be taken as one on what the path holds now

    def decoding(self, probe: Probe, model: Model) -> ResolvedDecoding:
        try:
            resolved = model.resolve(self.settings.decoding_for(probe), probe.task)
            model.check_recordable(resolved, probe.attention, probe.answers)
        except SettingsError as error:
            raise SettingsError(f"{probe.name}: {error}") from None
        return resolved

    def _skips(self, model: Model, decodings: Mapping[str, ResolvedDecoding]) -> dict[str, str]:
        """The metrics that cannot apply. If that dooms the run, it ends here and not hours later."""
        skips: dict[str, str] = {}
        for one in self._dimensions:
            reasons = {**one.inapplicable(decodings[sources_of(one)[0].name])}
            reasons |= {
                key: model.why_unrecorded
                for key, spec in one.specs.items()
                if spec.needs and spec.needs not in model.records
            }
            skips |= {f"{one.name}.{key}": reason for key, reason in reasons.items()}
        gates = {name: skips[name] for name in self.evidence.selected if name in skips}
        if gates and len(gates) == len(self.evidence.selected):
            raise SettingsError(nothing_measured(gates))
        if gates and self.require_complete:
            raise SettingsError(incomplete([], gates))
        return skips

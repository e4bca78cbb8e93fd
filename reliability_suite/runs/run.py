"""One run of a model through the probes that its selected gates need."""

from collections.abc import Mapping

from reliability_suite import demo
from reliability_suite.config import Settings
from reliability_suite.errors import SettingsError
from reliability_suite.models import Model, Request
from reliability_suite.probes.base import Plan, Sample, Section
from reliability_suite.results import Evidence, ModelRecord
from reliability_suite.runs.generation import obtain
from reliability_suite.sampling import ResolvedDecoding
from reliability_suite.verdict import incomplete, omissions


class Run:
    def __init__(
        self, settings: Settings, *, limit: int | None = None, require_complete: bool = False
    ) -> None:
        self.settings = settings
        self.require_complete = require_complete
        self._sample = Sample(settings.seed, limit)
        self.evidence = Evidence(
            subject=str(settings.model.path),
            demo=demo.is_demo(settings.model.path),
            settings=settings.model_dump(mode="json") | {"limit": limit},
        )

    def plan(self) -> dict[str, Plan]:
        """Read and check the data, which needs no model."""
        selected = self.evidence.selected
        plans = {
            name: probe.plan(self._sample)
            for name, probe in self.settings.probes.items()
            if not probe.metrics.keys().isdisjoint(selected)
        }
        sizes = {name: (len(plan.questions), plan.full_size) for name, plan in plans.items()}
        if self.require_complete and (left_out := omissions(self.settings.checklist, selected, sizes)):
            raise SettingsError(incomplete(left_out))
        return plans

    def measure(self, plans: Mapping[str, Plan], model: Model) -> Evidence:
        evidence = self.evidence
        if evidence.demo and not demo.is_demo(model.checkpoint.name):
            raise SettingsError(f"{model.checkpoint.name} would be scored as the demo; name it with --model")
        decodings = {name: self._decoding(name, model) for name in plans}
        requests = {
            name: [Request(image, prompt, decodings[name]) for image, prompt in plan.questions]
            for name, plan in plans.items()
        }
        evidence.subject = model.checkpoint.name
        evidence.model = ModelRecord(
            family=model.family,
            checkpoint_hash=model.checkpoint.digest,
            fingerprint=model.fingerprint,
            device=str(model.options.device),
            dtype=str(model.options.dtype),
        )

        everything = [request for some in requests.values() for request in some]
        traces = obtain(model, everything, self.settings.store, evidence.counts)
        for name, plan in plans.items():
            items, metrics = plan.measure([traces[request] for request in requests[name]])
            evidence.metrics |= metrics
            evidence.sections[name] = Section(
                title=self.settings.probes[name].title,
                items=list(items),
                full_size=plan.full_size,
                data_hashes=plan.data_hashes,
                decoding=decodings[name],
            )
        return evidence

    def _decoding(self, name: str, model: Model) -> ResolvedDecoding:
        probe = self.settings.probes[name]
        try:
            return model.resolve(self.settings.decoding_for(probe), probe.task)
        except SettingsError as error:
            raise SettingsError(f"{name}: {error}") from None

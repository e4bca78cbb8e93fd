"""One run of a model through the probes that its selected gates need."""

from collections.abc import Mapping
from os import PathLike

from reliability_suite import demo
from reliability_suite.adapters import Adapter
from reliability_suite.config import Settings
from reliability_suite.errors import SettingsError
from reliability_suite.models import Model, ModelOptions, Request, open_model
from reliability_suite.probes.base import Plan, Sample, Section
from reliability_suite.results import Evidence, ModelRecord
from reliability_suite.runs.first_contact import Greeter
from reliability_suite.runs.generation import obtain
from reliability_suite.sampling import ResolvedDecoding
from reliability_suite.verdict import incomplete, omissions


class Run:
    def __init__(
        self,
        settings: Settings,
        *,
        limit: int | None = None,
        require_complete: bool = False,
        one_of_many: bool = False,
    ) -> None:
        """`one_of_many` is for a worker, which leaves the talking to the one that decodes."""
        if limit is not None and limit < 1:
            raise SettingsError(f"limit is {limit}; it must be at least 1")
        self._one_of_many = one_of_many
        self.settings = settings
        self.require_complete = require_complete
        self._sample = Sample(settings.seed, limit)
        self.evidence = Evidence(
            subject=settings.model.path or "unknown",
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

    def adopt(self, supplied: object) -> Model:
        """The model for an object that the user's code handed over. It runs where it lies."""
        named = self.settings.model
        options = ModelOptions(batch_size=named.batch_size)
        if isinstance(supplied, str | PathLike):
            options = named.options
        elif not isinstance(supplied, Model) and Adapter not in type(supplied).__mro__:
            options = named.options.model_copy(
                update={"device": None, "dtype": None, "base": named.base or named.path}
            )
        return open_model(supplied, options)

    def measure(self, plans: Mapping[str, Plan], model: Model) -> Evidence:
        evidence = self.evidence
        if evidence.demo and not demo.is_demo(model.name):
            raise SettingsError(f"{model.name} would be scored on the demo's data; name yours with --data")
        decodings = {name: self._decoding(name, model) for name in plans}
        requests = {
            name: [Request(image, prompt, decodings[name]) for image, prompt in plan.questions]
            for name, plan in plans.items()
        }
        evidence.subject = model.name
        evidence.model = ModelRecord(
            family=model.family,
            checkpoint_hash=model.checkpoint_hash,
            fingerprint=model.fingerprint,
            device=model.options.device,
            dtype=model.options.dtype,
        )

        everything = [request for some in requests.values() for request in some]
        by_probe = {self.settings.probes[name]: some for name, some in requests.items()}
        greeter = Greeter(model, by_probe, always=not self._one_of_many) if everything else None
        evidence.first_contact = greeter.record if greeter else None
        traces = obtain(model, everything, self.settings.store, evidence.counts, greeter)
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

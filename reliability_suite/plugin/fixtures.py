"""The fixtures that suite files use."""

from dataclasses import dataclass

import pytest

from reliability_suite.gates import Gate, Metric
from reliability_suite.models import Model
from reliability_suite.plugin.session import GateSession
from reliability_suite.report import failure_message
from reliability_suite.results import Evidence
from reliability_suite.runs.run import Run
from reliability_suite.verdict import outcomes

SESSION = pytest.StashKey[GateSession]()


@dataclass(frozen=True, repr=False)
class GateCheck:
    name: str
    outcome: Gate
    evidence: Evidence

    def check(self) -> None:
        """If the gate fails, fail with its value, interval, limit, sample size and worst examples."""
        if self.outcome.status == "skipped":
            pytest.skip(f"{self.name} is not measured, as {self.evidence.metrics[self.name].why_skipped}")
        if self.outcome.status == "unmeasured" and self.evidence.stopped:
            pytest.skip(f"the run stopped early, as {self.evidence.stopped[0]} failed")
        if self.outcome.status != "pass":
            pytest.fail(failure_message(self.name, self.outcome, self.evidence), pytrace=False)


@pytest.fixture(scope="session")
def suite_run(pytestconfig: pytest.Config) -> Run:
    """This run: its settings, and its evidence so far."""
    return pytestconfig.stash[SESSION].run


@pytest.fixture(scope="session")
def _named_model(suite_run: Run, pytestconfig: pytest.Config) -> Model:
    return pytestconfig.stash[SESSION].named_model()


@pytest.fixture(scope="session")
def model(_named_model: Model, pytestconfig: pytest.Config) -> Model:
    """The model under test. Override it, with session scope, to gate an adapter or a module of your own."""
    pytestconfig.stash[SESSION].model_overrides -= 1  # it was counted, and is no override
    return _named_model


@pytest.fixture(scope="session")
def metrics(suite_run: Run, request: pytest.FixtureRequest) -> dict[str, Metric]:
    """Every metric of the probes whose gates are selected, by name."""
    session = request.config.stash[SESSION]

    # Asked for late: bad data then costs no load, and a worker without a GPU builds no model.
    def under_test() -> Model:
        supplied = request.getfixturevalue("model")
        return suite_run.adopt(supplied) if session.model_overrides else supplied

    session.measure(under_test)
    return suite_run.evidence.metrics


@pytest.fixture
def gate(request: pytest.FixtureRequest, suite_run: Run, metrics: dict[str, Metric]) -> GateCheck:
    """One gate of those that the test's `gates` mark names."""
    name = request.param
    outcome = outcomes(suite_run.evidence, suite_run.settings.checklist)[name]
    if outcome.status != "unmeasured":
        request.node.user_properties += (
            metrics[name].model_dump(include={"value", "low", "high", "n"}).items()
        )
    request.node.user_properties.append(("status", outcome.status))
    return GateCheck(name, outcome, suite_run.evidence)

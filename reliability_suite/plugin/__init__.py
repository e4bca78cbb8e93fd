"""The pytest plugin. It is opt-in: load it with `-p reliability_suite.plugin`."""

import pytest

from reliability_suite.plugin import options
from reliability_suite.plugin.fixtures import SESSION, _named_model, gate, metrics, model, suite_run
from reliability_suite.plugin.session import GateSession

__all__ = ["_named_model", "gate", "metrics", "model", "suite_run"]


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add_to(parser)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "gates(*patterns): run the test once for each matching metric's gate")
    config.stash[SESSION] = session = GateSession(config)
    config.pluginmanager.register(session)
    config.pluginmanager.register(session.controller)

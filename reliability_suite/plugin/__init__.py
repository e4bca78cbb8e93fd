"""The pytest plugin. It is opt-in: load it with `-p reliability_suite.plugin`."""

from collections.abc import Sequence

import pytest

from reliability_suite.common.options import OPTIONS, Options, flag
from reliability_suite.plugin.fixtures import SESSION, _named_model, gate, metrics, model, suite_run
from reliability_suite.plugin.session import GateSession

__all__ = ["_named_model", "gate", "metrics", "model", "suite_run"]

_PARSING: dict[object, dict[str, object]] = {int | None: {"type": int}, Sequence[str]: {"action": "append"}}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("reliability-suite")
    for name, option in OPTIONS.items():
        takes_value = {"metavar": option.metadata["metavar"], **_PARSING.get(option.type, {})}
        parsing = {"action": "store_true"} if option.type is bool else takes_value
        group.addoption(flag(name), help=option.metadata["help"], **parsing)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "gates(*patterns): run the test once for each matching metric's gate")
    options = Options(**{name: value for name in OPTIONS if (value := config.getoption(name)) is not None})
    config.stash[SESSION] = session = GateSession(config, options)
    for plugin in (session, session.errors, session.controller):
        config.pluginmanager.register(plugin)

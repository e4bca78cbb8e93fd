"""From `gates` marks to one test per gate."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

import pytest

from reliability_suite.config import Settings

_NO_GATE = "no limit is set"
_OPT_IN = ("attention.", "length_bias.", "mme.", "own.")  # the settings decide whether these exist


def parametrize(
    metafunc: pytest.Metafunc, patterns: Iterable[str], settings: Settings, *, others: bool = False
) -> None:
    """`others` keeps to the metrics that have no default limit."""
    specs = {name: spec for probe in settings.dimensions.values() for name, spec in probe.metrics.items()}
    known = [name for name, spec in specs.items() if not (others and spec.default)]
    cases = {}
    for pattern in patterns:
        names = [name for name in known if fnmatchcase(name, pattern)]
        if not names and not pattern.startswith(_OPT_IN):
            pytest.fail(f"{metafunc.definition.nodeid}: {pattern!r} matches no metric", pytrace=False)
        for name in names:
            if gate := settings.checklist.get(name):
                marks = [] if gate.limit else [pytest.mark.skip(reason="turned off in the config")]
                cases[name] = pytest.param(name, id=name, marks=marks)
    metafunc.parametrize("gate", list(cases.values()) or [_NO_GATE], indirect=True)


def gate_name(item: pytest.Item) -> str | None:
    callspec = getattr(item, "callspec", None)
    return callspec.params.get("gate") if callspec and item.get_closest_marker("gates") else None


def may_be_skipped(item: pytest.Item) -> bool:
    return any(map(item.get_closest_marker, ("skip", "skipif")))


def model_overrides(item: pytest.Item) -> list[pytest.FixtureDef[Any]]:
    """The user's own `model` fixtures that a test can see. pytest has no public way to ask before it runs."""
    visible = item.session._fixturemanager.getfixturedefs("model", item) or ()
    return [one for one in visible if is_users_own(one)]


def is_users_own(fixture: pytest.FixtureDef[Any]) -> bool:
    return not fixture.func.__module__.startswith(str(__package__))


def needs_named_model(item: pytest.Item) -> bool:
    fixtures = getattr(item, "fixturenames", ())
    passed_on = "metrics" in fixtures and "suite_run" in fixtures
    return "_named_model" in fixtures or (
        passed_on and all("model" in one.argnames for one in model_overrides(item))
    )


def has_nothing_to_check(item: pytest.Item) -> bool:
    """True of a test for metrics that have no default limit, when the config gives them none either."""
    return gate_name(item) == _NO_GATE

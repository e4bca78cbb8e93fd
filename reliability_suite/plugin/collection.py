"""From `gates` marks to one test per gate."""

from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from inspect import getattr_static
from typing import Any
from unittest.mock import patch

import pytest

from reliability_suite.common.demo import SUITES
from reliability_suite.config import Settings
from reliability_suite.dimensions import registry
from reliability_suite.probes.items import dimension_of

_ADDED_TEST = "test_a_gate_that_the_suites_lack"
_NO_GATE = "no limit is set"


def parametrize(
    metafunc: pytest.Metafunc, patterns: Iterable[str], settings: Settings, *, others: bool = False
) -> None:
    """Make a test for each matching gate. `others` keeps to the metrics that have no default limit."""
    optional = tuple(f"{name}." for name, dimension in registry().items() if dimension.optional)
    known = [name for name, spec in settings.specs.items() if not (others and spec.default)]
    cases = {}
    for pattern in patterns:
        names = [name for name in known if fnmatchcase(name, pattern)]
        if not names and not pattern.startswith(optional):
            pytest.fail(f"{metafunc.definition.nodeid}: {pattern!r} matches no metric", pytrace=False)
        for name in names:
            if gate := settings.checklist.get(name):
                marks = [] if gate.limit else [pytest.mark.skip(reason="turned off in the config")]
                cases[name] = pytest.param(name, id=name, marks=marks)
    metafunc.parametrize("gate", list(cases.values()) or [_NO_GATE], indirect=True)


def gate_name(item: pytest.Item) -> str | None:
    callspec = getattr(item, "callspec", None)
    return callspec.params.get("gate") if callspec and item.get_closest_marker("gates") else None


def _stand_in(parent: Any, fixture: str) -> pytest.Function:
    """An empty test that uses a fixture. pytest resolves the name as for any test under that parent."""

    @pytest.mark.usefixtures(fixture)
    def test() -> None: ...

    return pytest.Function.from_parent(parent, name=fixture, callobj=test)


def needs_named_model(item: pytest.Item) -> bool:
    """Whether a test will load --model, which it will not if the user's `model` fixture replaces ours."""
    fixtures = set(getattr(item, "fixturenames", ()))
    if {"metrics", "suite_run"} <= fixtures:  # `metrics` asks for `model` only as it runs
        fixtures.update(_stand_in(item.parent, "model").fixturenames)
    return "_named_model" in fixtures


def set_up_early(gate: pytest.Item) -> None:
    """Set up a gate's fixtures before its test is dealt, and so measure. The test meets any error again."""
    assert isinstance(gate, pytest.Function)
    parent: Any = gate.parent
    # A twin has the test's own name, parameters and fixtures, any of which may decide what the model is.
    twins = _collect(parent, gate.originalname, getattr_static(parent.obj, gate.originalname, gate.function))
    if (item := next((twin for twin in twins if twin.name == gate.name), None)) is None:
        return  # a plugin renamed it, so the test itself measures
    item.own_markers += gate.own_markers
    keeps_session = _stand_in(item.session, "metrics")
    set_up = partial(item.ihook.pytest_runtest_setup, item=item)
    tear_down = partial(item.ihook.pytest_runtest_teardown, item=item, nextitem=keeps_session)
    pytest.CallInfo.from_call(set_up, "setup", reraise=KeyboardInterrupt)
    pytest.CallInfo.from_call(tear_down, "teardown", reraise=KeyboardInterrupt)


def has_nothing_to_check(item: pytest.Item) -> bool:
    """Whether a test is for metrics that have no limit, by default or in the config."""
    return gate_name(item) == _NO_GATE


def tests_for_unnamed_gates(items: Sequence[pytest.Item], gates: Sequence[str]) -> Iterator[pytest.Item]:
    """Add the gates that a copy of the suites lacks, as one that `init` made before an upgrade does.

    A gate belongs in its dimension's file. It is added if that file is run, or would be if it existed.
    """
    shipped = {path.name for path in SUITES.glob("test_*.py")}
    modules = {
        item.path: module
        for item in items
        if gate_name(item) and item.path.name in shipped and (module := item.getparent(pytest.Module))
    }
    if not modules or any("::" in argument for argument in items[0].config.args):
        return
    first = next(iter(modules.values()))
    config, named = first.config, set(map(gate_name, items))
    whole_folder = any(
        first.path.parent.resolve().is_relative_to((config.invocation_params.dir / argument).resolve())
        for argument in config.args
    )
    for name in gates:
        home = first.path.with_name(f"test_{dimension_of(name)}.py")
        if name not in named and (home in modules or (whole_folder and not home.exists())):
            yield from _collect_gate(modules.get(home, first), name)


def _collect_gate(module: pytest.Module, name: str) -> list[pytest.Item]:
    """Collect a gate's test in the user's module, so that their fixtures apply."""

    @pytest.mark.gates(name)
    def test(gate: Any) -> None:
        gate.check()

    return _collect(module, _ADDED_TEST, test)


def _collect(parent: Any, name: str, test: object) -> list[pytest.Item]:
    with patch.object(parent.obj, name, test, create=True):
        return parent.ihook.pytest_pycollect_makeitem(collector=parent, name=name, obj=test)

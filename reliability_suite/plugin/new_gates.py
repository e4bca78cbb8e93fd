"""Tests for the gates that a copy of the suites lacks, as one that `init` made before an upgrade does."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pytest

from reliability_suite.common.demo import SUITES
from reliability_suite.plugin.collection import gate_name
from reliability_suite.probes.base import family

_NAME = "test_a_gate_that_the_suites_lack"


def tests_for_unnamed_gates(items: Sequence[pytest.Item], gates: Sequence[str]) -> Iterator[pytest.Item]:
    """A gate belongs in its dimension's file. It is added if that file is run, or would be if it existed."""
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
        home: Path = first.path.with_name(f"test_{family(name)}.py")
        if name not in named and (home in modules or (whole_folder and not home.exists())):
            yield from _tests(modules.get(home, first), name)


def _tests(module: pytest.Module, name: str) -> list[pytest.Item]:
    """In the user's module, so that their fixtures apply."""

    @pytest.mark.gates(name)
    def test(gate: Any) -> None:
        gate.check()

    with patch.object(module.obj, _NAME, test, create=True):
        return module.ihook.pytest_pycollect_makeitem(collector=module, name=_NAME, obj=test)

"""The command-line options."""

import argparse
from dataclasses import fields
from pathlib import Path

import pytest

from reliability_suite.common.options import REQUIRE_COMPLETE, RUN_OPTIONS
from reliability_suite.config import Options
from reliability_suite.errors import SettingsError


def add_to(parser: pytest.Parser) -> None:
    group = parser.getgroup("reliability-suite")
    for name, (placeholder, line) in RUN_OPTIONS.items():
        group.addoption(name, metavar=placeholder, help=line, type=_count if name == "--limit" else str)
    group.addoption("--require-complete", action="store_true", help=REQUIRE_COMPLETE)


def overrides(config: pytest.Config) -> Options:
    return Options(**{field.name: config.getoption(field.name) for field in fields(Options)})


def path(config: pytest.Config, name: str) -> Path | None:
    text = config.getoption(name)
    if text is not None and not text.strip():
        raise SettingsError(f"{name} is empty; is a shell variable unset?")
    return None if text is None else Path(text).expanduser()


def any_given(config: pytest.Config) -> bool:
    given = any(config.getoption(name) is not None for name in RUN_OPTIONS)
    return given or config.getoption("--require-complete")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)

"""The command-line options."""

import argparse
from dataclasses import fields
from pathlib import Path

import pytest

from reliability_suite.config import Options
from reliability_suite.errors import SettingsError

_TEXT_OPTIONS = {
    "--model": ("PATH_OR_HUB_ID", "the checkpoint to gate, or package.module:factory (default: the demo)"),
    "--base": ("PATH_OR_HUB_ID", "the model that supplies what a fine-tune's folder lacks"),
    "--steering": ("FILE", "steer the checkpoint with a file from `reliability-suite steer`"),
    "--suite-config": ("FILE", "the settings (default: the nearest reliability.toml or pyproject.toml)"),
    "--data": ("DIR", "the folder of datasets, with coco/, pope/ and so on in it"),
    "--out": ("DIR", "where to write the results (default: a new folder under reports/)"),
    "--baseline": ("RUN", "an earlier run's folder or results.json; a regression from it fails its gate"),
    "--profile": ("NAME", "the size of the samples: smoke, ci or release (default: release)"),
    "--step": ("N", "the training step (default: from trainer_state.json or the folder's name)"),
    "--store": ("DIR", "where traces are kept between runs (default: reports/.traces)"),
    "--device": ("DEVICE", "cpu, cuda or cuda:N (default: the GPU when there is one)"),
    "--dtype": ("DTYPE", "float32, bfloat16 or float16 (default: bfloat16 on a GPU, else float32)"),
}


def add_to(parser: pytest.Parser) -> None:
    group = parser.getgroup("reliability-suite")
    for name, (metavar, explanation) in _TEXT_OPTIONS.items():
        group.addoption(name, metavar=metavar, help=explanation)
    group.addoption("--limit", type=_count, metavar="N", help="about N items per probe, in place of all")
    group.addoption(
        "--require-complete", action="store_true", help="make a deselected gate or a reduced sample an error"
    )


def overrides(config: pytest.Config) -> Options:
    return Options(**{field.name: config.getoption(field.name) for field in fields(Options)})


def path(config: pytest.Config, name: str) -> Path | None:
    text = config.getoption(name)
    if text is not None and not text.strip():
        raise SettingsError(f"{name} is empty; is a shell variable unset?")
    return None if text is None else Path(text).expanduser()


def any_given(config: pytest.Config) -> bool:
    given = any(config.getoption(name) is not None for name in (*_TEXT_OPTIONS, "--limit"))
    return given or config.getoption("--require-complete")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)

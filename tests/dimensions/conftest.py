from pathlib import Path

import pytest

from reliability_suite.evaluation import evaluate
from tests.gating.conftest import command, project, run_suites

__all__ = ["command", "project", "run_suites"]

DIMENSIONS = ("pope", "chair", "language", "commit_step", "demographics", "length_bias", "dynahall")


@pytest.fixture
def measure():
    """Gate a model on some dimensions, with the data in the working folder."""

    def run(model, dimensions, settings="", gates="", **options):
        off = "".join(f'"{name}.*" = "off"\n' for name in DIMENSIONS if name not in dimensions.split())
        Path("reliability.toml").write_text(f"{settings}\n[model]\nbatch_size = 256\n[gates]\n{off}{gates}")
        return evaluate(model, **{"data": ".", "out": "out"} | options)

    return run

"""Gating every checkpoint of a training run."""

import gc
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from reliability_suite.config import Options, load_settings
from reliability_suite.errors import DataError
from reliability_suite.report import recording_errors, write_report
from reliability_suite.report.wording import printable
from reliability_suite.runs.evaluator import Evaluator
from reliability_suite.runs.run import Run
from reliability_suite.runs.steps import training_step

_UNFINISHED_SAVE = "tmp-"  # some versions of the Trainer write under this name, then rename


def checkpoints_in(folder: Path) -> dict[int, Path]:
    """By step. Of several from one step, such as `checkpoint-900` and `final`, it takes the first by name."""
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder")
    inner = (
        path
        for path in sorted(folder.iterdir())
        if path.is_dir() and not path.name.startswith(_UNFINISHED_SAVE)
    )
    found: dict[int, Path] = {}
    for path in inner:
        if (step := training_step(path)) is not None:
            found.setdefault(step, path)
    if len(found) < 2:
        raise DataError(
            f"a history needs two checkpoints or more, such as checkpoint-500; {folder} has {len(found)}"
        )
    return dict(sorted(found.items()))


def gate_each(checkpoints: dict[int, Path], options: Options, out: Path) -> Iterator[Path]:
    """Yields each run's folder. The data is read once for all."""
    evaluator = None
    for number, (step, checkpoint) in enumerate(checkpoints.items(), start=1):
        print(f"\n{printable(str(checkpoint))} ({number} of {len(checkpoints)})", file=sys.stderr)
        folder = out / f"step-{step}"
        with recording_errors(folder):
            evaluator = evaluator or Evaluator(
                load_settings(replace(options, model=str(checkpoint)))[0], limit=options.limit
            )
            run = Run(evaluator, str(checkpoint), step)
            run.plan()
            run.measure(run.named_model(), preflight=number == 1)
            write_report(run.results(), folder)
        gc.collect()  # the next model may need all the memory
        yield folder

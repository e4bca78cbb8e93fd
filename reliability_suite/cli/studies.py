"""`reliability-suite sweep` and `steer`: experiments on a checkpoint, which gate nothing."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from reliability_suite.cli import show
from reliability_suite.cli.options import MODEL, SETTINGS, takes
from reliability_suite.common.options import Options
from reliability_suite.config import load_settings
from reliability_suite.errors import SettingsError
from reliability_suite.report.files import new_folder
from reliability_suite.report.sweep import sweep_lines, write_sweep
from reliability_suite.runs import sweep as sweeping


@takes(*MODEL, *SETTINGS, "steering", "data", "out", "store")
def sweep(
    options: Options,
    subject: Annotated[
        Literal["captions", "dynahall"], typer.Argument(help="captions or dynahall.")
    ] = "captions",
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD=A,B",
            help="A decoding field or `format`, and its values; repeat for a grid (default: the ablations).",
        ),
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="At most N replies a row.")] = None,
) -> None:
    """Ask the same things under several decodings, and compare them. It gates nothing."""
    out = options.path("out")
    settings, _ = load_settings(options)
    settings.model.source()
    settings.model.check_local("sweep", "varies the denoising loop and counts its forward passes")
    results = sweeping.sweep(settings, sweeping.SUBJECTS[subject], _grid(vary or []), limit)
    page = write_sweep(results, out)
    show(*sweep_lines(results), f"Report: {page}")


def _grid(texts: list[str]) -> dict[str, list[Any]]:
    grid: dict[str, list[Any]] = {}
    for text in texts:
        field, _, values = text.partition("=")
        if not values.strip():
            raise SettingsError(f"--vary takes a field and its values, such as steps=64,32, not {text!r}")
        grid.setdefault(field.strip().replace("-", "_"), []).extend(map(_value, values.split(",")))
    return grid


def _value(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text)
    return text.strip()


@takes(*MODEL, *SETTINGS, "data", "out", "store")
def steer(
    options: Options,
    calibration: Annotated[
        int, typer.Option(min=1, metavar="N", help="Propositions to calibrate on.")
    ] = 1000,
    test: Annotated[int, typer.Option(min=1, metavar="N", help="Propositions to test on.")] = 1000,
    heads: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="At most N heads (default: a quarter, up to 48).")
    ] = None,
    controls: Annotated[bool, typer.Option(help="Also run the controls that need decoding.")] = True,
) -> None:
    """Steer a masked model away from unsupported yeses, and show whether that beats a threshold."""
    out = options.path("out")
    settings, _ = load_settings(options)
    settings.model.check_local("steer", "reads and changes the network's activations")
    name = Path(settings.model.source()).name
    from reliability_suite.models.steering import Steering
    from reliability_suite.steering.presentation import study_lines, write_steering, write_study
    from reliability_suite.steering.study import Sizes, study

    written: list[Path] = []

    def keep(steering: Steering) -> None:
        written.append(write_steering(steering, out or new_folder(f"steer-{name}")))

    found = study(settings, Sizes(calibration, test, heads), keep, controls=controls)
    page = write_study(found, written[0].parent)
    show(*study_lines(found), f"Steering file: {written[0]}", f"Report: {page}")

"""`reliability-suite steer`: calibrate PGS on a checkpoint, and try it beside its controls."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reliability_suite.cli.options import Base, Data, Device, DType, ModelName, Out, Store, SuiteConfig
from reliability_suite.cli.output import show
from reliability_suite.config import Options, load_settings
from reliability_suite.report.files import new_folder

if TYPE_CHECKING:
    from reliability_suite.models.steering import Steering


def steer(
    model: ModelName = None,
    base: Base = None,
    data: Data = None,
    suite_config: SuiteConfig = None,
    out: Out = None,
    store: Store = None,
    calibration: Annotated[
        int, typer.Option(min=1, metavar="N", help="Propositions to calibrate on.")
    ] = 1000,
    test: Annotated[int, typer.Option(min=1, metavar="N", help="Propositions to test on.")] = 1000,
    heads: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="At most N heads (default: a quarter, up to 48).")
    ] = None,
    controls: Annotated[bool, typer.Option(help="Also run the controls that need decoding.")] = True,
    device: Device = None,
    dtype: DType = None,
) -> None:
    """Steer a masked model away from unsupported yeses, and show whether that beats a threshold."""
    options = Options(
        suite_config=suite_config, model=model, base=base, data=data, store=store, device=device, dtype=dtype
    )
    settings, _ = load_settings(options)
    name = Path(settings.model.source).name
    from reliability_suite.steering.presentation import study_lines, write_steering, write_study
    from reliability_suite.steering.study import Sizes, study

    written: list[Path] = []

    def keep(steering: "Steering") -> None:
        written.append(write_steering(steering, out or new_folder(f"steer-{name}")))

    found = study(settings, Sizes(calibration, test, heads), keep, controls=controls)
    page = write_study(found, written[0].parent)
    show(*study_lines(found), f"Steering file: {written[0]}", f"Report: {page}")

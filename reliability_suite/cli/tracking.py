"""`reliability-suite compare` and `history`."""

from pathlib import Path
from typing import Annotated

import typer

from reliability_suite.cli.options import (
    Base,
    Data,
    Device,
    DType,
    ItemLimit,
    Out,
    ProfileName,
    Store,
    SuiteConfig,
)
from reliability_suite.cli.output import show
from reliability_suite.config import Options
from reliability_suite.errors import SettingsError
from reliability_suite.report.files import new_folder
from reliability_suite.runs.series import checkpoints_in, gate_each
from reliability_suite.tracking import history as histories
from reliability_suite.tracking.differences import differences
from reliability_suite.tracking.show_differences import comparison_lines, write_comparison
from reliability_suite.tracking.show_history import history_lines, write_history


def compare(
    before: Annotated[Path, typer.Argument(help="The earlier run's folder, or its results.json.")],
    after: Annotated[Path, typer.Argument(help="The later run.")],
    out: Out = None,
) -> None:
    """List what moved between two runs, with the items that flipped. It needs no model or data."""
    found = differences(before, after)
    page = write_comparison(found, out or new_folder("compare"))
    show(*comparison_lines(found), f"Report: {page}")


def history(
    runs: Annotated[list[Path] | None, typer.Argument(help="Runs' folders, or their results.json.")] = None,
    checkpoints: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="In place of runs: gate every checkpoint in this folder."),
    ] = None,
    out: Out = None,
    profile: ProfileName = None,
    limit: ItemLimit = None,
    base: Base = None,
    data: Data = None,
    suite_config: SuiteConfig = None,
    store: Store = None,
    device: Device = None,
    dtype: DType = None,
) -> None:
    """Chart every metric over training steps, and mark where a regression began."""
    options = Options(
        suite_config=suite_config,
        base=base,
        data=data,
        store=store,
        device=device,
        dtype=dtype,
        profile=profile,
    )
    if bool(runs) == bool(checkpoints):
        raise SettingsError("name either runs or --checkpoints=DIR")
    if checkpoints:
        in_order = checkpoints_in(checkpoints)
        out = out or new_folder(f"history-{checkpoints.name}")
        runs = list(gate_each(in_order, options, limit, out))
    elif options != Options() or limit:
        raise SettingsError(
            "the runs are finished, so of the options only --out applies; the others go with --checkpoints"
        )
    found = histories.history(runs or [])
    page = write_history(found, out or new_folder("history"))
    show(*history_lines(found), f"Report: {page}")

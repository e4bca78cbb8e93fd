"""`reliability-suite pin`, `compare` and `history`: runs beside each other."""

from pathlib import Path
from typing import Annotated

import typer

from reliability_suite.cli import show
from reliability_suite.cli.options import SETTINGS, takes
from reliability_suite.common.options import Options
from reliability_suite.errors import SettingsError

_BASELINE = Path("reliability-baseline.json")


def pin(
    run: Annotated[Path, typer.Argument(help="A run's folder, or its results.json.")],
    to: Annotated[Path, typer.Option(metavar="FILE", help="The baseline.")] = _BASELINE,
    replace: Annotated[bool, typer.Option("--replace", help="Move a baseline that exists.")] = False,
) -> None:
    """Keep a run as the baseline, in a file to commit. It shows what you accept by that."""
    from reliability_suite.tracking.pinning import pin_run

    for line in pin_run(run, to, replace=replace):
        typer.echo(line)


@takes("out")
def compare(
    options: Options,
    before: Annotated[Path, typer.Argument(help="The earlier run's folder, or its results.json.")],
    after: Annotated[Path, typer.Argument(help="The later run.")],
) -> None:
    """List what moved between two runs, with the items that flipped. It needs no model or data."""
    from reliability_suite.report.files import new_folder
    from reliability_suite.tracking.differences import differences
    from reliability_suite.tracking.show_differences import comparison_lines, write_comparison

    found = differences(before, after)
    page = write_comparison(found, options.path("out") or new_folder("compare"))
    show(*comparison_lines(found), f"Report: {page}")


@takes(
    *SETTINGS,
    "out",
    "profile",
    "limit",
    "base",
    "adapter",
    "trust_remote_code",
    "data",
    "store",
    "device",
    "dtype",
)
def history(
    options: Options,
    runs: Annotated[list[Path] | None, typer.Argument(help="Runs' folders, or their results.json.")] = None,
    checkpoints: Annotated[
        Path | None, typer.Option(metavar="DIR", help="In place of runs: gate every checkpoint in it.")
    ] = None,
) -> None:
    """Chart every metric over training steps, and mark where a regression began."""
    from reliability_suite.report.files import new_folder
    from reliability_suite.runs.series import checkpoints_in, gate_each
    from reliability_suite.tracking import history as histories
    from reliability_suite.tracking.show_history import history_lines, write_history

    out = options.path("out")
    if bool(runs) == bool(checkpoints):
        raise SettingsError("name either runs or --checkpoints=DIR")
    if checkpoints:
        in_order = checkpoints_in(checkpoints)
        out = out or new_folder(f"history-{checkpoints.name}")
        runs = list(gate_each(in_order, options, out))
    elif options != Options(out=options.out):
        raise SettingsError(
            "the runs are finished, so of the options only --out applies; the others go with --checkpoints"
        )
    found = histories.history(runs or [])
    page = write_history(found, out or new_folder("history"))
    show(*history_lines(found), f"Report: {page}")

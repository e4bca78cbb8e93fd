"""`reliability-suite pin`: keep a run as the baseline."""

from pathlib import Path
from typing import Annotated

import typer


def pin(
    run: Annotated[Path, typer.Argument(help="A run's folder, or its results.json.")],
    to: Annotated[Path, typer.Option(metavar="FILE", help="The baseline.")] = Path(
        "reliability-baseline.json"
    ),
    replace: Annotated[bool, typer.Option("--replace", help="Move a baseline that exists.")] = False,
) -> None:
    """Keep a run as the baseline, in a file to commit. It shows what you accept by that."""
    from reliability_suite.tracking.pinning import pin_run

    for line in pin_run(run, to, replace=replace):
        typer.echo(line)

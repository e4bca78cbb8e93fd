"""`reliability-suite init`: add the gate to a repository."""

from pathlib import Path
from typing import Annotated

import typer

from reliability_suite.cli.options import Data
from reliability_suite.cli.output import show


def init(
    folder: Annotated[Path, typer.Argument(help="The repository.")] = Path(),
    data: Data = None,
    github: Annotated[bool, typer.Option("--github", help="Also add a GitHub Actions workflow.")] = False,
    suites: Annotated[str, typer.Option(metavar="NAME", help="The folder for the suites.")] = "suites",
) -> None:
    """Add suites/ and a commented reliability.toml. No file is overwritten."""
    from reliability_suite.scaffold import add_to, next_steps

    for path, added in add_to(folder, suites=suites, data=data, github=github).items():
        show(f"{'added' if added else 'kept '} {path}", colour=None if added else "yellow")
    typer.echo(next_steps(suites=suites, github=github))

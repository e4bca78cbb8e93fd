"""`reliability-suite init` and `data`: add the gate to a repository, and get what a run needs."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reliability_suite.cli import show
from reliability_suite.cli.options import SETTINGS, takes
from reliability_suite.common.options import Options
from reliability_suite.errors import SettingsError

if TYPE_CHECKING:
    from reliability_suite.fetching.status import DataStatus

data = typer.Typer(help="List, check and fetch the datasets and hub models of a run.", no_args_is_help=True)

_ADVICE = (
    "To get it: `reliability-suite data fetch`, with the same options. To do without a dataset, turn its "
    'gates off in reliability.toml, as in "demographics.*" = "off".'
)

Names = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[NAME]...",
        help="Only these datasets; `model` names the checkpoint, `fluency` the fluency model.",
    ),
]
_takes_run_options = takes(
    *SETTINGS, "model", "base", "adapter", "trust_remote_code", "data", "profile", "limit"
)


@takes("data")
def init(
    options: Options,
    folder: Annotated[Path, typer.Argument(help="The repository.")] = Path(),
    github: Annotated[bool, typer.Option("--github", help="Also add a GitHub Actions workflow.")] = False,
    suites: Annotated[str, typer.Option(metavar="NAME", help="The folder for the suites.")] = "suites",
) -> None:
    """Add suites/ and a commented reliability.toml. No file is overwritten."""
    from reliability_suite.scaffold.files import add_to, next_steps

    for path, added in add_to(folder, suites=suites, data=options.data, github=github).items():
        show(f"{'added' if added else 'kept '} {path}", colour=None if added else "yellow")
    typer.echo(next_steps(suites=suites, github=github))


@data.command("list")
@_takes_run_options
def list_(options: Options, names: Names = None) -> None:
    """Show each dataset's purpose, licence and size, and whether it is there. It uses no network."""
    show(*_status(options, names).listing())


@data.command()
@_takes_run_options
def check(options: Options, names: Names = None) -> None:
    """Read the data as a run would, and exit with 1 if anything is lacking. It uses no network."""
    status = _status(options, names)
    status.check_names()
    status.look_at_model()
    fetchable = status.data.lacking or status.model.lacking
    _conclude(status, [_ADVICE] if fetchable else [])


@data.command()
@_takes_run_options
def fetch(
    options: Options,
    names: Names = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before downloading.")] = False,
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", envvar="RELIABILITY_DATA_MIRROR", help="Use URL/HOST/PATH.")
    ] = None,
) -> None:
    """Download what a run lacks, after showing its licence and size. It resumes where it stopped."""
    from reliability_suite.downloads.client import Client
    from reliability_suite.fetching.status import Fetch

    def ask() -> None:
        if not (yes or sys.stdin.isatty()):
            raise SettingsError("there is no terminal to ask on; pass --yes to fetch under these licences")
        if not yes:
            typer.confirm("Fetch under these licences?", abort=True)

    client = Client(mirror)
    status = _status(options, names)
    status.check_names()
    status.look_at_model()
    job = Fetch(status, client, lambda lines: show(*lines), ask)
    job.run()
    _conclude(status, [f"FAILED {failure}" for failure in job.failures])
    if folders := job.to_copy():
        show("For a machine with no network, copy these, keeping links:", *(f"  {path}" for path in folders))


def _status(options: Options, names: list[str] | None) -> "DataStatus":
    from reliability_suite.config import load_settings
    from reliability_suite.fetching.status import DataStatus

    settings, _ = load_settings(options, or_demo=False)
    return DataStatus(settings, options.limit, names or ())


def _conclude(status: "DataStatus", closing: list[str]) -> None:
    if shortfall := status.shortfall():
        show("Lacking:", *shortfall, *closing)
        raise typer.Exit(1)
    show(status.all_there())

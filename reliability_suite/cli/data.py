"""`reliability-suite data`: list, check and fetch what a run needs."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from reliability_suite.cli.options import Base, Data, ItemLimit, ModelName, ProfileName, SuiteConfig
from reliability_suite.cli.output import show
from reliability_suite.errors import SettingsError

if TYPE_CHECKING:
    from reliability_suite.fetching.supply import Supply

app = typer.Typer(help="List, check and fetch the datasets and hub models of a run.", no_args_is_help=True)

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


@app.command("list")
def list_(
    names: Names = None,
    model: ModelName = None,
    base: Base = None,
    data: Data = None,
    suite_config: SuiteConfig = None,
    profile: ProfileName = None,
    limit: ItemLimit = None,
) -> None:
    """Show each dataset's purpose, licence and size, and whether it is there. It uses no network."""
    supply = _supply(
        names, limit, model=model, base=base, data=data, suite_config=suite_config, profile=profile
    )
    show(*supply.listing())


@app.command()
def check(
    names: Names = None,
    model: ModelName = None,
    base: Base = None,
    data: Data = None,
    suite_config: SuiteConfig = None,
    profile: ProfileName = None,
    limit: ItemLimit = None,
) -> None:
    """Read the data as a run would, and exit with 1 if anything is lacking. It uses no network."""
    supply = _supply(
        names, limit, model=model, base=base, data=data, suite_config=suite_config, profile=profile
    )
    supply.check_names()
    supply.look_at_model()
    fetchable = supply.data.lacking or supply.model.lacking
    _conclude(supply, [_ADVICE] if fetchable else [])


@app.command()
def fetch(
    names: Names = None,
    model: ModelName = None,
    base: Base = None,
    data: Data = None,
    suite_config: SuiteConfig = None,
    profile: ProfileName = None,
    limit: ItemLimit = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before downloading.")] = False,
    mirror: Annotated[
        str | None,
        typer.Option(
            metavar="URL", envvar="RELIABILITY_DATA_MIRROR", help="Get datasets from URL/HOST/PATH."
        ),
    ] = None,
) -> None:
    """Download what a run lacks, after showing its licence and size. It resumes where it stopped."""
    from reliability_suite.downloads.client import Client
    from reliability_suite.fetching.supply import Fetch

    def ask() -> None:
        if not (yes or sys.stdin.isatty()):
            raise SettingsError("there is no terminal to ask on; pass --yes to fetch under these licences")
        if not yes:
            typer.confirm("Fetch under these licences?", abort=True)

    client = Client(mirror)
    supply = _supply(
        names, limit, model=model, base=base, data=data, suite_config=suite_config, profile=profile
    )
    supply.check_names()
    supply.look_at_model()
    job = Fetch(supply, client, lambda lines: show(*lines), ask)
    job.run()
    _conclude(supply, [f"FAILED {failure}" for failure in job.failures])
    if folders := job.to_copy():
        show("For a machine with no network, copy these, keeping links:", *(f"  {one}" for one in folders))


def _supply(names: list[str] | None, limit: int | None, **options: str | None) -> "Supply":
    from reliability_suite.config import Options, load_settings
    from reliability_suite.fetching.supply import Supply

    settings, _ = load_settings(Options(**options), or_demo=False)
    return Supply(settings, limit, names or ())


def _conclude(supply: "Supply", closing: list[str]) -> None:
    if shortfall := supply.shortfall():
        show("Lacking:", *shortfall, *closing)
        raise typer.Exit(1)
    show(supply.all_there())

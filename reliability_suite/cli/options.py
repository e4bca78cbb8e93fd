"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from reliability_suite.common.options import RUN_OPTIONS


def option(name: str, **checks: Any) -> Any:
    placeholder, line = RUN_OPTIONS[name]
    return typer.Option(name, metavar=placeholder, help=line, **checks)


ModelName = Annotated[str | None, option("--model")]
Base = Annotated[str | None, option("--base")]
SteeringFile = Annotated[str | None, option("--steering")]
SuiteConfig = Annotated[str | None, option("--suite-config")]
Device = Annotated[str | None, option("--device")]
DType = Annotated[str | None, option("--dtype")]
Data = Annotated[str | None, option("--data")]
Store = Annotated[str | None, option("--store")]
ProfileName = Annotated[str | None, option("--profile")]
ItemLimit = Annotated[int | None, option("--limit", min=1)]
Out = Annotated[Path | None, option("--out")]

"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from reliability_suite.probes.base import Profile

ModelName = Annotated[
    str | None,
    typer.Option(
        "--model", help="A checkpoint folder, a hub id or package.module:factory (default: the demo)."
    ),
]
Base = Annotated[str | None, typer.Option(help="The model that supplies what a fine-tune lacks.")]
SuiteConfig = Annotated[str | None, typer.Option(metavar="FILE", help="The settings.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda or cuda:N.")]
DType = Annotated[str | None, typer.Option(help="float32, bfloat16 or float16.")]
Data = Annotated[str | None, typer.Option(metavar="DIR", help="The folder of datasets.")]
Store = Annotated[str | None, typer.Option(metavar="DIR", help="Where traces are kept between runs.")]
ProfileName = Annotated[Profile | None, typer.Option(help="The size of the samples.")]
ItemLimit = Annotated[int | None, typer.Option(min=1, metavar="N", help="About N items per probe.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Where to write the results.")]

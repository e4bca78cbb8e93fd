"""The options that name a model, for the commands that load one."""

from typing import Annotated

import typer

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

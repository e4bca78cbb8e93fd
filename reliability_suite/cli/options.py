"""Giving a command its share of the common options."""

from collections.abc import Callable, Sequence
from functools import wraps
from inspect import Parameter, signature
from typing import Annotated, Any

import typer

from reliability_suite.common.options import OPTIONS, Options, flag

SETTINGS = ("suite_config", "set")
MODEL = ("model", "base", "adapter", "trust_remote_code", "device", "dtype")

Command = Callable[..., None]


def takes(*names: str) -> Callable[[Command], Command]:
    """Add these options to a command, which gets them as its first argument, in one `Options`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_options(*args: Any, **values: Any) -> None:
            given = {name: value for name in names if (value := values.pop(name, None)) is not None}
            command(Options(**given), *args, **values)

        _, *own = signature(command).parameters.values()
        shared = [_parameter(name) for name in OPTIONS if name in names]
        with_options.__signature__ = signature(command).replace(parameters=own + shared)  # type: ignore[attr-defined]
        return with_options

    return decorate


def _parameter(name: str) -> Parameter:
    declared = OPTIONS[name]
    kind = list[str] | None if declared.type == Sequence[str] else declared.type
    least = 1 if kind == int | None else None
    option = typer.Option(
        flag(name), metavar=declared.metadata["metavar"], help=declared.metadata["help"], min=least
    )
    default = False if kind is bool else None
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])

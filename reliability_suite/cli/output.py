"""Printing for the commands. A line may hold a path or a reply, so none can steer the terminal."""

import typer


def show(*lines: str, colour: str | None = None) -> None:
    from reliability_suite.report.wording import printable

    for line in lines:
        typer.secho(printable(line), fg=colour)

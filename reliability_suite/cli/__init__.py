"""The `reliability-suite` command."""

import sys
from pkgutil import resolve_name

import typer

from reliability_suite.errors import ReliabilityError

# By section of the help. Each command has its place in this package, and its line.
_COMMANDS = {
    "Gate": {
        "generate": ("generate:generate", "Fill the trace store, from one process or many machines."),
        "score": ("score:app", "Gate answers or captions that another harness made."),
        "report": ("report:report", "Write a run's report again, with new limits if wanted."),
    },
    "Track": {
        "compare": ("tracking:compare", "List what moved between two runs."),
        "history": ("tracking:history", "Chart every metric over training steps."),
    },
    "Investigate": {
        "trace": ("trace:trace", "Show how one reply was decoded."),
        "check": ("checks:check", "Check that a model is repeatable and sees the image."),
        "parity": ("checks:parity", "Compare our decoding with your own code's."),
        "sweep": ("sweep:sweep", "Compare several decodings."),
        "steer": ("steer:steer", "Calibrate PGS, and try it beside its controls."),
        "propositions": ("propositions:propositions", "Save the set that DynaHall would ask."),
    },
}


def application(wanted: str | None) -> typer.Typer:
    """Only the wanted command is imported, so that the help is instant."""
    app = typer.Typer(
        help="The release gate for diffusion vision-language models.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for section, commands in _COMMANDS.items():
        for name, (place, line) in commands.items():
            command = resolve_name(f"{__name__}.{place}") if name == wanted else lambda: None
            if isinstance(command, typer.Typer):
                app.add_typer(command, name=name)
            else:
                app.command(name, short_help=line, rich_help_panel=section)(command)
    return app


def main() -> None:
    try:
        application(next((word for word in sys.argv[1:] if not word.startswith("-")), None))()
    except ReliabilityError as error:
        from reliability_suite.report.wording import printable

        typer.secho(f"ERROR: {printable(str(error))}", fg="red", err=True)
        sys.exit(2)

"""The `reliability-suite` command."""

import sys
from contextlib import suppress
from pkgutil import resolve_name

import typer

from reliability_suite.common.signals import cause_of, interruptible, interruption, show_if_unexpected

# By section of the help. Each command has its place in this package, and its one-line help.
COMMANDS = {
    "Set up": {
        "init": ("setup:init", "Add the suites, the settings and a CI workflow to a repository."),
        "data": ("setup:data", "List, check and fetch the datasets and hub models of a run."),
    },
    "Gate": {
        "run": ("run:run", "Gate a checkpoint: pytest on the shipped suites."),
        "generate": ("generate:generate", "Fill the trace store, from one process or many machines."),
        "score": ("score:app", "Gate answers or captions that another harness made."),
        "report": ("score:report", "Write a run's report again, with new limits if wanted."),
    },
    "Track": {
        "pin": ("tracking:pin", "Keep a run as the baseline."),
        "store": ("store:app", "List the trace store, and prune it."),
        "compare": ("tracking:compare", "List what moved between two runs."),
        "history": ("tracking:history", "Chart every metric over training steps."),
    },
    "Investigate": {
        "trace": ("trace:trace", "Show how one reply was decoded."),
        "check": ("checks:check", "Check that a model is repeatable and sees the image."),
        "parity": ("checks:parity", "Compare our decoding with your own code's."),
        "sweep": ("studies:sweep", "Compare several decodings."),
        "steer": ("studies:steer", "Calibrate PGS, and try it beside its controls."),
        "propositions": ("propositions:propositions", "Save the set that DynaHall would ask."),
    },
}
_PASS_THROUGH = {"allow_extra_args": True, "ignore_unknown_options": True}  # to pytest


def application(wanted: str | None) -> typer.Typer:
    """Build the app. Only the wanted command is imported, so that the help is instant."""
    app = typer.Typer(
        help="The release gate for diffusion vision-language models.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for section, commands in COMMANDS.items():
        for name, (place, line) in commands.items():
            command = resolve_name(f"{__name__}.{place}") if name == wanted else lambda: None
            if isinstance(command, typer.Typer):
                app.add_typer(command, name=name)
            else:
                parsing = _PASS_THROUGH if name == "run" else None
                app.command(name, short_help=line, rich_help_panel=section, context_settings=parsing)(command)
    return app


def main() -> None:
    """Run a command. Only its own `typer.Exit` gives 0 or 1; any other end measured nothing, and gives 2."""
    with interruptible():
        try:
            application(next((word for word in sys.argv[1:] if not word.startswith("-")), None))()
        except SystemExit as stop:
            reason = stop.__context__  # what typer turned into it
            if isinstance(reason, typer.Exit) and not reason.__cause__:
                raise
            if reason is None or isinstance(reason, typer.Exit):  # somebody's sys.exit, or a signal
                _show_error((reason and reason.__cause__) or stop)
        except (Exception, KeyboardInterrupt) as error:
            _show_error(error)
        sys.exit(2)


def show(*lines: str, colour: str | None = None) -> None:
    """Print lines that may hold a path or a reply, with their terminal codes escaped."""
    from reliability_suite.report.wording import printable

    for line in lines:
        typer.secho(printable(line), fg=colour)


def _show_error(error: BaseException) -> None:
    cause = cause_of(error)
    if not interruption():  # the signal may have cut short an import that this one needs
        from reliability_suite.report.wording import printable

        cause = printable(cause)
    with suppress(OSError):  # the log may be on the disk that is full
        show_if_unexpected(error)
        typer.secho(f"ERROR: {cause}", fg="red", err=True)

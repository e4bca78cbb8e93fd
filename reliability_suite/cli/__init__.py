"""The `reliability-suite` command."""

import sys

import typer

from reliability_suite.cli import checks, generate, propositions, report, score, steer, sweep, trace, tracking
from reliability_suite.errors import ReliabilityError
from reliability_suite.report.wording import printable

app = typer.Typer(
    help="The release gate for diffusion vision-language models. Gate one with: pytest suites/ --model=PATH",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(generate.generate)
app.command()(trace.trace)
app.command()(checks.check)
app.command()(checks.parity)
app.command()(tracking.compare)
app.command()(tracking.history)
app.command()(report.report)
app.command()(sweep.sweep)
app.command()(propositions.propositions)
app.command()(steer.steer)
app.add_typer(score.app, name="score")


def main() -> None:
    try:
        app()
    except ReliabilityError as error:
        typer.secho(f"ERROR: {printable(str(error))}", fg="red", err=True)
        sys.exit(2)

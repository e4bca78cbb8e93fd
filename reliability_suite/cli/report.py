"""`reliability-suite report`: a run's files again, from its results alone."""

from pathlib import Path
from typing import Annotated

import typer

from reliability_suite.cli.options import Out
from reliability_suite.errors import DataError, SettingsError
from reliability_suite.report import closing_lines, recording_errors, write_error, write_report
from reliability_suite.report.new_limits import judged_again
from reliability_suite.report.pictures import embedded_in
from reliability_suite.results import check_spared, read_results


def report(
    run: Annotated[Path, typer.Argument(help="A run's folder, or its results.json.")],
    suite_config: Annotated[
        str | None, typer.Option(metavar="FILE", help="Settings whose gates are laid over the run's.")
    ] = None,
    out: Out = None,
) -> None:
    """Write a run's report again, with new limits if wanted. It needs no model and no data."""
    folder = run if run.is_dir() else run.parent
    check_spared(folder / "results.json", out)
    try:
        results = read_results(run)
    except DataError as error:
        if out:  # an earlier pass must not stay there
            write_error(str(error), out)
        raise
    if results.baseline:
        check_spared(Path(results.baseline.source), out)
    with recording_errors(out):
        if suite_config is not None:
            if not suite_config.strip():
                raise SettingsError("--suite-config is empty; is a shell variable unset?")
            results = judged_again(results, run, Path(suite_config))
    page = write_report(results, out, embedded_in(folder / "report.html"))
    for line, colour in closing_lines(results, page):
        typer.secho(line, fg=colour)
    raise typer.Exit(results.exit_code)

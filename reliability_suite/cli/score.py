"""`reliability-suite score` and `report`: verdicts on replies that exist, with no model."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Concatenate, Literal, ParamSpec

import typer

from reliability_suite.cli.options import SETTINGS, takes
from reliability_suite.common.options import Options, not_blank
from reliability_suite.config import Settings, load_settings
from reliability_suite.errors import DataError
from reliability_suite.report import (
    closing_lines,
    failure_message,
    recording_errors,
    write_error,
    write_report,
)
from reliability_suite.report.new_limits import judged_again
from reliability_suite.report.thumbnails import embedded_in
from reliability_suite.results import Evidence, Results, check_spared, read_results
from reliability_suite.runs.external import score_chair, score_language, score_pope
from reliability_suite.verdict import conclude

app = typer.Typer(help="Gate answer or caption files that another harness made.", no_args_is_help=True)

P = ParamSpec("P")
Partial = Annotated[bool, typer.Option("--partial", help="Score only the ids that both sides have.")]
ReplyColumn = Annotated[
    str | None, typer.Option(metavar="KEY", help="The column of the model's replies, where several could be.")
]


@app.command()
@takes(*SETTINGS, "data", "out")
def pope(
    options: Options,
    answers: Annotated[Path, typer.Argument(help="The answers, as JSON Lines or a JSON array.")],
    questions: Annotated[
        Path | None, typer.Option(metavar="PATH", help="The question file they answer, or a folder of them.")
    ] = None,
    split: Annotated[
        Literal["random", "popular", "adversarial"] | None,
        typer.Option(help="random, popular or adversarial, where neither ids nor file names tell."),
    ] = None,
    reply_column: ReplyColumn = None,
    partial: Partial = False,
) -> None:
    """Gate POPE answers, joined to their questions on question_id."""
    _gate(options, score_pope, answers, questions, split, partial=partial, column=reply_column)


@app.command()
@takes(*SETTINGS, "data", "out")
def chair(
    options: Options,
    captions: Annotated[Path, typer.Argument(help="The captions, as JSON Lines or a JSON array.")],
    reply_column: ReplyColumn = None,
    partial: Partial = False,
) -> None:
    """Gate captions, joined to COCO's annotations on image_id."""
    _gate(options, score_chair, captions, partial=partial, column=reply_column)


@app.command()
@takes(*SETTINGS, "out")
def language(
    options: Options,
    captions: Annotated[
        Path, typer.Argument(help="A run's folder, its results.json, or a file of captions.")
    ],
    reply_column: ReplyColumn = None,
) -> None:
    """Gate captions for language errors, with the judge if the settings name one."""
    check_spared(captions, options.path("out"))
    _gate(options, score_language, captions, reply_column)


def _gate(
    options: Options,
    score: Callable[Concatenate[Settings, P], Evidence],
    /,
    *args: P.args,
    **kwargs: P.kwargs,
) -> None:
    with recording_errors(out := options.path("out")):
        settings, _ = load_settings(options, or_demo=False)
        results = conclude(score(settings, *args, **kwargs), settings.checklist)
    page = write_report(results, out)
    for name, gate in results.gates.items():
        if gate.status == "fail":
            typer.echo(failure_message(name, gate, results) + "\n")
    _exit_with_verdict(results, page)


@takes("out")
def report(
    options: Options,
    run: Annotated[Path, typer.Argument(help="A run's folder, or its results.json.")],
    suite_config: Annotated[
        str | None, typer.Option(metavar="FILE", help="Settings whose gates are laid over the run's.")
    ] = None,
) -> None:
    """Write a run's report again, with new limits if wanted. It needs no model and no data."""
    folder, out = run if run.is_dir() else run.parent, options.path("out")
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
            results = judged_again(results, run, Path(not_blank(suite_config, "--suite-config")))
    _exit_with_verdict(results, write_report(results, out, embedded_in(folder / "report.html")))


def _exit_with_verdict(results: Results, page: Path) -> None:
    for line, colour in closing_lines(results, page):
        typer.secho(line, fg=colour)
    raise typer.Exit(results.exit_code)

"""`reliability-suite score`: gate replies that another harness made."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import typer

from reliability_suite.cli.options import Data, Out, SuiteConfig
from reliability_suite.config import Options, Settings, load_settings
from reliability_suite.report import closing_lines, failure_message, recording_errors, write_report
from reliability_suite.results import Evidence, check_spared
from reliability_suite.runs.external import score_chair, score_language, score_pope
from reliability_suite.verdict import conclude

app = typer.Typer(help="Gate answer or caption files that another harness made.", no_args_is_help=True)

Partial = Annotated[bool, typer.Option("--partial", help="Score only the ids that both sides have.")]
ReplyColumn = Annotated[
    str | None, typer.Option(metavar="KEY", help="The column of the model's replies, where several could be.")
]


@app.command()
def pope(
    answers: Annotated[Path, typer.Argument(help="The answers, as JSON Lines or a JSON array.")],
    questions: Annotated[
        Path | None, typer.Option(metavar="PATH", help="The question file they answer, or a folder of them.")
    ] = None,
    split: Annotated[
        Literal["random", "popular", "adversarial"] | None,
        typer.Option(help="The split, where neither ids nor file names tell."),
    ] = None,
    reply_column: ReplyColumn = None,
    data: Data = None,
    suite_config: SuiteConfig = None,
    out: Out = None,
    partial: Partial = False,
) -> None:
    """Gate POPE answers, joined to their questions on question_id."""
    options = Options(suite_config=suite_config, data=data)
    _gate(
        lambda settings: score_pope(
            settings, answers, questions, split, partial=partial, column=reply_column
        ),
        options,
        out,
    )


@app.command()
def chair(
    captions: Annotated[Path, typer.Argument(help="The captions, as JSON Lines or a JSON array.")],
    reply_column: ReplyColumn = None,
    data: Data = None,
    suite_config: SuiteConfig = None,
    out: Out = None,
    partial: Partial = False,
) -> None:
    """Gate captions, joined to COCO's annotations on image_id."""
    options = Options(suite_config=suite_config, data=data)
    _gate(
        lambda settings: score_chair(settings, captions, partial=partial, column=reply_column), options, out
    )


@app.command()
def language(
    captions: Annotated[
        Path, typer.Argument(help="A run's folder, its results.json, or a file of captions.")
    ],
    reply_column: ReplyColumn = None,
    suite_config: SuiteConfig = None,
    out: Out = None,
) -> None:
    """Gate captions for language errors, with the judge if the settings name one."""
    check_spared(captions, out)
    options = Options(suite_config=suite_config)
    _gate(lambda settings: score_language(settings, captions, reply_column), options, out)


def _gate(score: Callable[[Settings], Evidence], options: Options, out: Path | None) -> None:
    with recording_errors(out):
        settings, _ = load_settings(options, or_demo=False)
        results = conclude(score(settings), settings.checklist)
    report = write_report(results, out)
    for name, gate in results.gates.items():
        if gate.status == "fail":
            typer.echo(failure_message(name, gate, results) + "\n")
    for line, colour in closing_lines(results, report):
        typer.secho(line, fg=colour)
    raise typer.Exit(results.exit_code)

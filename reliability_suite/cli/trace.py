"""`reliability-suite trace`: decode one reply and show how it came about."""

from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError
from rich.console import Console
from rich.table import Table
from rich.text import Text

from reliability_suite.cli.options import Base, Device, DType, ModelName, SuiteConfig
from reliability_suite.common import demo
from reliability_suite.common.validation import explain
from reliability_suite.config import Options, load_settings
from reliability_suite.data.images import ImageFile
from reliability_suite.dimensions.chair.probe import Chair
from reliability_suite.errors import SettingsError
from reliability_suite.models import Model, open_model
from reliability_suite.report.wording import printable
from reliability_suite.sampling import Decoding, Trace

_BAR_WIDTH = 20


def _decoding_option(explanation: str) -> Any:
    return typer.Option(help=explanation, rich_help_panel="Decoding (default: as for CHAIR's captions)")


def trace(
    image: Annotated[Path, typer.Argument(help="The image file.")],
    prompt: Annotated[str | None, typer.Argument(help="What to ask (default: CHAIR's prompt).")] = None,
    model: ModelName = None,
    base: Base = None,
    suite_config: SuiteConfig = None,
    device: Device = None,
    dtype: DType = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the trace as JSON.")] = False,
    length: Annotated[int | None, _decoding_option("Response positions.")] = None,
    steps: Annotated[int | None, _decoding_option("Denoising steps.")] = None,
    block_length: Annotated[int | None, _decoding_option("Positions per block.")] = None,
    order: Annotated[
        str | None, _decoding_option("confidence, margin, entropy, random or left_to_right.")
    ] = None,
    threshold: Annotated[float | None, _decoding_option("Also commit every position above this.")] = None,
    temperature: Annotated[float | None, _decoding_option("Sample at this temperature.")] = None,
    seed: Annotated[int | None, _decoding_option("The seed for sampling and the random order.")] = None,
) -> None:
    """Decode one image and prompt, and show each token's commit step and confidence."""
    settings, _ = load_settings(
        Options(suite_config=suite_config, model=model, base=base, device=device, dtype=dtype)
    )
    chosen = {
        "length": length,
        "steps": steps,
        "block_length": block_length,
        "order": order,
        "threshold": threshold,
        "temperature": temperature,
        "seed": seed,
    }
    try:
        decoding = Decoding.model_validate(chosen).over(
            settings.decoding_for(Chair(settings.chair, settings.data))
        )
    except ValidationError as error:
        raise SettingsError(f"decoding: {explain(error)}") from None
    ImageFile.checked(image)

    opened = open_model(settings.model.source, settings.model.options)
    (decoded,) = opened.generate([(image, settings.chair.prompt if prompt is None else prompt)], decoding)
    notes = Console(stderr=as_json, highlight=False, soft_wrap=True)
    if demo.is_demo(settings.model.path):
        notes.print(demo.NOTICE, style="yellow")
    notes.print(Text(f"{opened.family}: {opened.resolve(decoding)}", style="dim"))
    if as_json:
        typer.echo(decoded.model_dump_json())
    else:
        Console(highlight=False).print(_table(decoded, opened), _coloured_reply(decoded), sep="\n")


def _colour(doubt: float) -> str:
    """Green at 0, through amber, to red at 1."""
    return f"rgb({round(60 + 170 * min(1, 2 * doubt))},{round(70 + 100 * min(1, 2 - 2 * doubt))},70)"


def _coloured_reply(decoded: Trace) -> Text:
    styles = [""] * len(decoded.text)
    for span, confidence in zip(decoded.spans, decoded.confidence, strict=True):
        if span and confidence is not None:
            styles[span[0] : span[1]] = [_colour(1 - confidence)] * (span[1] - span[0])
    characters = (char if char == "\n" else printable(char) for char in decoded.text)
    return Text.assemble(("Reply: ", "bold"), *zip(characters, styles, strict=True))


def _table(decoded: Trace, model: Model) -> Table:
    table = Table(box=None, pad_edge=False)
    revisions = decoded.revisions
    for heading in (
        "Position",
        "Token",
        "Settle step" if revisions else "Step",
        "",
        "Confidence",
        *["Revisions"] * bool(revisions),
    ):
        table.add_column(heading, justify="left" if heading in ("Token", "") else "right")
    rows = zip(decoded.token_ids, decoded.final_step, decoded.confidence, decoded.spans, strict=True)
    for position, (token_id, step, confidence, span) in enumerate(rows):
        token = Text(printable(model.token_text(token_id)), style="" if span else "dim")
        if step is None or confidence is None:
            table.add_row(str(position), token, "never")
            continue
        lateness = step / decoded.steps
        table.add_row(
            str(position),
            token,
            Text(str(step), _colour(lateness)),
            Text("\N{LOWER HALF BLOCK}" * max(1, round(_BAR_WIDTH * lateness)), _colour(lateness)),
            Text(f"{confidence:.3f}", _colour(1 - confidence)),
            *([str(revisions[position])] if revisions else []),
        )
    return table

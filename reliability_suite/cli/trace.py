"""`reliability-suite trace`: decode one reply and show how it came about."""

from pathlib import Path
from typing import Annotated, Any, get_args

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from reliability_suite.cli.options import MODEL, SETTINGS, takes
from reliability_suite.common import demo
from reliability_suite.common.options import Options
from reliability_suite.config import load_settings
from reliability_suite.data.images import ImageFile
from reliability_suite.dimensions.chair.probe import Chair
from reliability_suite.models import Model, open_model
from reliability_suite.probes.blocks import block_steps
from reliability_suite.report.wording import printable
from reliability_suite.sampling import Decoding, Trace
from reliability_suite.sampling.decoding import Order

_BAR_WIDTH = 20


def _decoding_option(explanation: str) -> Any:
    return typer.Option(help=explanation, rich_help_panel="Decoding (default: as for CHAIR's captions)")


@takes(*MODEL, *SETTINGS, "steering")
def trace(
    options: Options,
    context: typer.Context,
    image: Annotated[Path, typer.Argument(help="The image file.")],
    prompt: Annotated[str | None, typer.Argument(help="What to ask (default: CHAIR's prompt).")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the trace as JSON.")] = False,
    length: Annotated[int | None, _decoding_option("Response positions.")] = None,
    steps: Annotated[int | None, _decoding_option("Denoising steps.")] = None,
    block_length: Annotated[int | None, _decoding_option("Positions per block.")] = None,
    steps_per_block: Annotated[int | None, _decoding_option("Denoising steps per block.")] = None,
    order: Annotated[str | None, _decoding_option(f"{', '.join(get_args(Order))}.")] = None,
    threshold: Annotated[float | None, _decoding_option("Also commit every position above this.")] = None,
    temperature: Annotated[float | None, _decoding_option("Sample at this temperature.")] = None,
    seed: Annotated[int | None, _decoding_option("The seed for sampling and the random order.")] = None,
) -> None:
    """Decode one image and prompt, and show each token's commit step and confidence."""
    chosen = {name: context.params.get(name) for name in Decoding.model_fields}  # the options above
    overrides = {f"chair.decoding.{name}": value for name, value in chosen.items() if value is not None}
    settings, _ = load_settings(options, overrides=overrides)
    chair = Chair(settings.table("chair"), settings.data)
    decoding = settings.decoding_for(chair)
    ImageFile.checked(image)

    opened = open_model(settings.model.source(), settings.model.options)
    (decoded,) = opened.generate([(image, chair.settings.prompt if prompt is None else prompt)], decoding)
    notes = Console(stderr=as_json, highlight=False, soft_wrap=True)
    if demo.is_demo(settings.model.path):
        notes.print(demo.NOTICE, style="yellow")
    resolved = opened.resolve(decoding)
    notes.print(Text(f"{opened.family}: {resolved}", style="dim"))
    if as_json:
        typer.echo(decoded.model_dump_json())
    elif decoded.token_ids:
        table = _table(decoded, opened, None if opened.sees_later_blocks else resolved.block_length)
        Console(highlight=False).print(table, _coloured_reply(decoded), sep="\n")
    else:
        notes.print(Text(f"No tokens or steps are shown, as {opened.why_unrecorded}", style="dim"))
        Console(highlight=False).print(_coloured_reply(decoded))


def _colour(doubt: float) -> str:
    """The colour for a doubt: green at 0, through amber, to red at 1."""
    return f"rgb({round(60 + 170 * min(1, 2 * doubt))},{round(70 + 100 * min(1, 2 - 2 * doubt))},70)"


def _coloured_reply(decoded: Trace) -> Text:
    styles = [""] * len(decoded.text)
    for span, confidence in zip(decoded.spans, decoded.confidence, strict=True):
        if span and confidence is not None:
            styles[span[0] : span[1]] = [_colour(1 - confidence)] * (span[1] - span[0])
    characters = (char if char == "\n" else printable(char) for char in decoded.text)
    return Text.assemble(("Reply: ", "bold"), *zip(characters, styles, strict=True))


def _table(decoded: Trace, model: Model, block_length: int | None) -> Table:
    """With the `block_length` of a block-diffusion model, a step's bar is its place within its block."""
    table = Table(box=None, pad_edge=False)
    revisions = decoded.revisions
    headings = ["Position", "Token", "Settle step" if revisions else "Step", "", "Confidence"]
    for heading in [*headings, *["Revisions"] * bool(revisions), *["Block"] * bool(block_length)]:
        table.add_column(heading, justify="left" if heading in ("Token", "") else "right")
    rows = zip(decoded.token_ids, decoded.final_step, decoded.confidence, decoded.spans, strict=True)
    for position, (token_id, step, confidence, span) in enumerate(rows):
        token = Text(printable(model.token_text(token_id)), style="" if span else "dim")
        before, last = block_steps(decoded, position, block_length)
        if block_length and before == last and not any(decoded.final_step[position:]):  # never reached
            break
        if step is None or confidence is None:
            table.add_row(str(position), token, "never")
            continue
        lateness = (step - before) / (last - before)
        table.add_row(
            str(position),
            token,
            Text(str(step), _colour(lateness)),
            Text("\N{LOWER HALF BLOCK}" * max(1, round(_BAR_WIDTH * lateness)), _colour(lateness)),
            Text(f"{confidence:.3f}", _colour(1 - confidence)),
            *([str(revisions[position])] if revisions else []),
            *([str((position + decoded.block_offset) // block_length + 1)] if block_length else []),
        )
    return table

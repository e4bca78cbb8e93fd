"""`reliability-suite sweep`: what other decodings do to captions or to DynaHall, and at what cost."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from reliability_suite.cli.options import Base, Data, Device, DType, ModelName, Out, Store, SuiteConfig
from reliability_suite.cli.output import show
from reliability_suite.config import Options, load_settings
from reliability_suite.errors import SettingsError
from reliability_suite.report.sweep import sweep_lines, write_sweep
from reliability_suite.runs import sweep as sweeping


def sweep(
    subject: Annotated[Literal["captions", "dynahall"], typer.Argument(help="What to ask for.")] = "captions",
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FIELD=A,B",
            help="A decoding field or `format`, and its values; repeat for a grid (default: the ablations).",
        ),
    ] = None,
    model: ModelName = None,
    base: Base = None,
    data: Data = None,
    suite_config: SuiteConfig = None,
    out: Out = None,
    store: Store = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="At most N replies a row.")] = None,
    device: Device = None,
    dtype: DType = None,
) -> None:
    """Ask the same things under several decodings, and compare them. It gates nothing."""
    options = Options(
        suite_config=suite_config, model=model, base=base, data=data, store=store, device=device, dtype=dtype
    )
    settings, _ = load_settings(options)
    settings.model.source  # noqa: B018 (a missing model is named before any data is read)
    results = sweeping.sweep(settings, sweeping.SUBJECTS[subject], _grid(vary or []), limit)
    page: Path = write_sweep(results, out)
    show(*sweep_lines(results), f"Report: {page}")


def _grid(texts: list[str]) -> dict[str, list[Any]]:
    grid: dict[str, list[Any]] = {}
    for text in texts:
        field, _, values = text.partition("=")
        if not values.strip():
            raise SettingsError(f"--vary takes a field and its values, such as steps=64,32, not {text!r}")
        grid.setdefault(field.strip().replace("-", "_"), []).extend(
            _value(one.strip()) for one in values.split(",")
        )
    return grid


def _value(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text)
    return text

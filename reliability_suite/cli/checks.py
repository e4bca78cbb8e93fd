"""`reliability-suite check` and `parity`: is the model wired up rightly?"""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from reliability_suite.checks.contract import Finding, contract_findings
from reliability_suite.checks.parity import parity_findings
from reliability_suite.checks.parity_records import ParityRecord, read_parity_records
from reliability_suite.cli import show
from reliability_suite.cli.options import MODEL, SETTINGS, takes
from reliability_suite.common import demo
from reliability_suite.common.options import Options
from reliability_suite.common.validation import explain
from reliability_suite.config import Settings, load_settings
from reliability_suite.data.images import ImageFile
from reliability_suite.errors import DataError
from reliability_suite.models import Model, ModelOptions, open_model
from reliability_suite.models.options import MMADA_DEFAULTS
from reliability_suite.sampling import Decoding


@takes(*MODEL, *SETTINGS, "steering")
def check(options: Options) -> None:
    """Check that a model is repeatable, independent of its batch, and affected by the image."""
    settings = _settings(options)
    model = open_model(settings.model.source(), settings.model.options)
    findings = contract_findings(model, settings.decoding)
    for name, passed, detail, caveat in findings:
        show(f"{'PASS' if passed else 'FAIL'}  {name}: {detail}", colour="green" if passed else "red")
        _note(caveat)
    raise typer.Exit(not all(finding.passed for finding in findings))


@takes(*MODEL, *SETTINGS)
def parity(
    options: Options,
    records: Annotated[Path, typer.Argument(help="What your own code did with a few requests.")],
    tolerance: Annotated[
        float | None,
        typer.Option(min=0, help="On log-probabilities (default: 0.01; measured in half precision)."),
    ] = None,
) -> None:
    """Compare our decoding with your own code's, and name the first stage that differs."""
    settings = _settings(options)
    settings.model.check_local("parity", "compares token ids and logits")
    cases = [
        (place, record, *_settings_for(record, place, settings))
        for place, record in read_parity_records(records).items()
    ]

    opened: Model | None = None
    current, differing = None, 0
    for place, record, loading, decoding in cases:
        if opened is None or loading != current:
            opened = None  # free its memory first
            opened, current = open_model(settings.model.source(), loading), loading
        differing += not _show(place, record, parity_findings(opened, record, decoding, tolerance))
        for name in MMADA_DEFAULTS:
            if (value := getattr(loading, name)) != getattr(settings.model, name):
                show(f"       set model.{name} = {value!r} to gate it so", colour="yellow")
    if differing:
        show(f"{differing} of {len(cases)} records differ", colour="red")
        raise typer.Exit(1)
    show(f"All {len(cases)} records match", colour="green")
    raise typer.Exit(0)


def _settings(options: Options) -> Settings:
    settings, _ = load_settings(options)
    if demo.is_demo(settings.model.path):
        typer.secho(demo.NOTICE, fg="yellow")
    return settings


def _settings_for(record: ParityRecord, place: str, settings: Settings) -> tuple[ModelOptions, Decoding]:
    """How to load and decode for a record. A run's load options win, since they are what is being checked."""
    ImageFile.checked(record.image)
    fields = dict(record.decoding)
    # MMaDA's load options may stand among them.
    loading = {
        name: value for name, usual in MMADA_DEFAULTS.items() if (value := fields.pop(name, usual)) != usual
    }
    try:
        options = ModelOptions(**loading | settings.model.options.model_dump(exclude_none=True))
        decoding = Decoding.model_validate(fields)
    except ValidationError as error:
        raise DataError(f"{place}: decoding: {explain(error)}") from None
    length = len(record.final_ids or record.first_step_top_ids or [])
    return options, decoding.over(Decoding(length=length or None)).over(settings.decoding)


def _show(place: str, record: ParityRecord, findings: Iterable[Finding]) -> bool:
    label, matched = place if record.id is None else record.id, []
    caveats = []
    for name, passed, detail, caveat in findings:
        if not passed:
            show(f"DIFFER {label}: first at {name}: {detail}", colour="red")
            return False
        caveats.append(caveat)
        matched += [] if caveat else [name]
    if not caveats:
        raise DataError(
            f"{place}: an adapter's prompt cannot be seen, so record first_step_top_ids or a reply"
        )
    show(f"MATCH  {label}: {', '.join(matched) or 'the start of the reply'}", colour="green")
    _note(*caveats)
    return True


def _note(*caveats: str) -> None:
    for caveat in filter(None, caveats):
        show(f"NOTE  {caveat}", colour="yellow")

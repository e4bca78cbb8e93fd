"""`reliability-suite generate`: fill the trace store, from one process or from many machines."""

from fnmatch import fnmatchcase
from typing import Annotated

import typer

from reliability_suite.cli.options import (
    Base,
    Data,
    Device,
    DType,
    ItemLimit,
    ModelName,
    ProfileName,
    SteeringFile,
    Store,
    SuiteConfig,
)
from reliability_suite.cli.output import show
from reliability_suite.common import demo
from reliability_suite.config import Options, Settings, load_settings
from reliability_suite.errors import SettingsError
from reliability_suite.runs.placement import Placement
from reliability_suite.runs.process_group import TorchrunGroup
from reliability_suite.runs.progress import say
from reliability_suite.runs.run import Run


def generate(
    model: ModelName = None,
    base: Base = None,
    steering: SteeringFile = None,
    data: Data = None,
    suite_config: SuiteConfig = None,
    store: Store = None,
    profile: ProfileName = None,
    limit: ItemLimit = None,
    gates: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATTERN", help="Only what these gates need, such as 'pope.*'; repeat for more."
        ),
    ] = None,
    device: Device = None,
    dtype: DType = None,
) -> None:
    """Decode a run's requests into the store, alone or under accelerate or torchrun. It gates nothing."""
    options = Options(
        suite_config=suite_config,
        model=model,
        base=base,
        steering=steering,
        data=data,
        store=store,
        profile=profile,
        device=device,
        dtype=dtype,
    )
    settings, _ = load_settings(options)
    settings.model.source  # noqa: B018 (a missing model is named before any data is read)
    run, team = Run(settings, limit=limit), TorchrunGroup()
    run.evidence.selected = _selected(settings, gates or ["*"])
    speaker = f"Process {team.rank}: " if team.size > 1 else ""

    placement = Placement(settings.model, team.on_this_machine)
    if not placement.gpus:
        placement.share_cores()
    elif team.local_rank < len(placement.gpus):
        placement.move_to(placement.gpus[team.local_rank])
    else:
        say(f"{speaker}no GPU is left for it, so the others decode")
        return

    if run.evidence.demo and team.prints_preflight():
        say(demo.NOTICE)
    plans = run.plan(analyses=False)
    opened = placement.open()
    if not opened.fingerprint:
        raise SettingsError(f"{opened.name} has no fingerprint, so no later run could reuse its traces")
    with run.decoded(plans, opened, team):
        counts = run.evidence.counts
    show(
        f"{speaker}{counts.generated} generated; all {counts.requests} requests are in {settings.store}"
        + (f", in {opened.options.dtype}" if opened.options.dtype else "")
    )


def _selected(settings: Settings, patterns: list[str]) -> list[str]:
    active = settings.active_gates
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in active):
            raise SettingsError(f"{pattern!r} matches no gate that is on, so there is nothing to decode")
    return [name for name in active if any(fnmatchcase(name, pattern) for pattern in patterns)]

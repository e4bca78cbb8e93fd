"""`reliability-suite generate`: fill the trace store, from one process or from many machines."""

from typing import Annotated

import typer

from reliability_suite.cli import show
from reliability_suite.cli.options import MODEL, SETTINGS, takes
from reliability_suite.common import demo
from reliability_suite.common.endpoint_settings import is_url
from reliability_suite.common.options import Options
from reliability_suite.config import load_settings
from reliability_suite.errors import SettingsError
from reliability_suite.runs.evaluator import Evaluator
from reliability_suite.runs.placement import Placement
from reliability_suite.runs.process_group import TorchrunGroup
from reliability_suite.runs.progress import say
from reliability_suite.runs.run import Run


@takes(*MODEL, *SETTINGS, "steering", "data", "store", "profile", "limit")
def generate(
    options: Options,
    gates: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Only these gates, as in 'pope.*'; repeatable."),
    ] = None,
) -> None:
    """Decode a run's requests into the store, alone or under accelerate or torchrun. It gates nothing."""
    settings, _ = load_settings(options)
    settings.model.source()
    run, group = Run(Evaluator(settings, limit=options.limit, gates=gates or "*")), TorchrunGroup()
    prefix = f"Process {group.rank}: " if group.size > 1 else ""

    placement = Placement(settings.model, group.on_this_machine)
    if not placement.gpus:
        placement.share_cores()
    elif group.local_rank < len(placement.gpus):
        placement.move_to(placement.gpus[group.local_rank])
    else:
        say(f"{prefix}no GPU is left for it, so the others decode")
        return

    if run.evidence.demo and group.prints_preflight():
        say(demo.NOTICE)
    run.evaluator.plan(analyses=False)
    opened = placement.open()
    if not opened.fingerprint:
        advice = "; set model.revision" if is_url(settings.model.path) else ""
        raise SettingsError(
            f"{opened.name} has no fingerprint, so no later run could reuse its traces{advice}"
        )
    with run.generated(opened, group):
        counts = run.evidence.counts
    show(
        f"{prefix}{counts.generated} generated; all {counts.requests} requests are in {settings.store}"
        + (f", in {opened.options.dtype}" if opened.options.dtype else "")
    )

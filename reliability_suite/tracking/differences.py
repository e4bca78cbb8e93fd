"""compare.json: what moved between two runs, with the items that flipped."""

from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Literal

from pydantic import BaseModel

from reliability_suite.config import stored_settings
from reliability_suite.errors import DataError
from reliability_suite.gates import Gate
from reliability_suite.gates.metrics import Unit
from reliability_suite.results import Comparison, Results, Study
from reliability_suite.tracking.comparison import compare
from reliability_suite.tracking.pairing import nothing_shared
from reliability_suite.tracking.rescoring import RescoredRun, read_finished


class Flip(BaseModel):
    metric: str
    id: str
    kind: Literal["broken", "mended"]
    image: str
    prompt: str | None
    before: str
    after: str


class Differences(Study):
    source: str
    step: int | None
    baseline: Comparison
    units: dict[str, Unit]
    flips: list[Flip]


def measured_gates(run: Results) -> dict[str, Gate]:
    """Those that can regress, as one can whose default limit alone was skipped."""
    return {
        name: gate
        for name, gate in run.gates.items()
        if gate.status in ("pass", "fail") or (gate.status == "skipped" and not run.metrics[name].skip)
    }


def differences(first: Path, second: Path) -> Differences:
    """The second run's gates and tolerances decide what is a regression."""
    old, new = read_finished(first), read_finished(second)
    scorers = stored_settings(new.settings, str(second)).scorers
    before, after = RescoredRun(str(first), old, scorers), RescoredRun(str(second), new, scorers)
    found = compare(before, after, measured_gates(new))
    if not found.changes:
        raise DataError(nothing_shared(after.name, before.name))
    return Differences(
        subject=new.subject,
        demo=new.demo or old.demo,
        model=new.model,
        settings=new.settings,
        source=after.name,
        step=new.step,
        baseline=found,
        units={
            name: spec.unit
            for scorer in scorers.values()
            for name, spec in scorer.metrics.items()
            if name in found.changes
        },
        flips=list(_flips(found, new)),
    )


def _flips(found: Comparison, run: Results) -> Iterator[Flip]:
    items = {name: {item.id: item for item in run.sections[name].items} for name in found.replies}
    for metric, change in found.changes.items():
        section = run.section_of(metric)
        for item_id in (*change.broken, *change.mended):
            item = items[section][item_id]
            yield Flip(
                metric=metric,
                id=item_id,
                kind="broken" if item_id in change.broken else "mended",
                image=PurePath(item.image).name,
                prompt=item.prompt,
                before=found.replies[section][item_id],
                after=item.reply,
            )

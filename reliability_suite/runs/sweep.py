"""One model's captions under several decodings."""

from collections.abc import Mapping, Sequence
from itertools import product
from statistics import fmean
from typing import Any, cast

from pydantic import ValidationError

from reliability_suite import stats
from reliability_suite.config import Settings
from reliability_suite.errors import SettingsError
from reliability_suite.models import Model, open_model
from reliability_suite.probes.base import Probe
from reliability_suite.probes.chair import ChairItem
from reliability_suite.results import Evidence, Sweep, SweepRow
from reliability_suite.runs.run import Run
from reliability_suite.sampling import Decoding, ResolvedDecoding
from reliability_suite.validation import explain

_MOST_ROWS = 64
_HALLUCINATION = ("chair.object_rate", "chair.sentence_rate")
_MEASURED = (
    *_HALLUCINATION,
    "chair.recall",
    "language.repetition_rate",
    "language.truncation_rate",
    "language.error_rate",
    "chair.caption_length",
)


def sweep(settings: Settings, grid: Mapping[str, Sequence[Any]], limit: int | None) -> Sweep:
    """The first row is the settings' own decoding. Without a grid, the others are the paper's ablations."""
    changes = _combinations(grid) if grid else {}
    first = _run(settings, Decoding(), limit)
    plans = first.plan()
    model = open_model(settings.model.source, settings.model.options)
    changes = changes or _ablations(_resolved(first, model))

    runs = {"as set": first} | {name: _run(settings, change, limit) for name, change in changes.items()}
    distinct: dict[ResolvedDecoding, tuple[str, Run]] = {}
    for name, run in runs.items():  # every row is checked before any is decoded
        try:
            distinct.setdefault(_resolved(run, model), (name, run))
        except SettingsError as error:
            raise SettingsError(f"{name}: {error}") from None

    rows = []
    for decoding, (name, run) in distinct.items():
        evidence = run.measure(plans if run is first else run.plan(), model, greet=run is first)
        rows.append(_row(name, decoding, evidence, first.evidence))
    return Sweep(
        subject=model.name,
        demo=first.evidence.demo,
        model=first.evidence.model,
        settings=first.evidence.settings,
        rows=rows,
    )


def _combinations(grid: Mapping[str, Sequence[Any]]) -> dict[str, Decoding]:
    changes = {}
    for values in product(*grid.values()):
        fields = dict(zip(grid, values, strict=True))
        try:
            changes[" ".join(f"{key}={value}" for key, value in fields.items())] = Decoding.model_validate(
                fields
            )
        except ValidationError as error:
            raise SettingsError(f"--vary: {explain(error)}") from None
        if len(changes) > _MOST_ROWS:
            raise SettingsError(f"--vary gives more than {_MOST_ROWS} decodings")
    return changes


def _ablations(usual: ResolvedDecoding) -> dict[str, Decoding]:
    in_turn = Decoding(order="left_to_right", steps=usual.length, threshold=usual.threshold and 1.0)
    half = max(1, usual.steps_per_block // 2) * usual.blocks
    return {"half the steps": Decoding(steps=half), "left to right": in_turn}


def _run(settings: Settings, change: Decoding, limit: int | None) -> Run:
    fields = settings.model_dump(exclude_unset=True)
    fields["chair"] = fields.get("chair", {}) | {"decoding": change.over(settings.chair.decoding).given()}
    run = Run(Settings.model_validate(fields | {"attention": {}, "gates": {}}), limit=limit)
    run.evidence.selected = list(_MEASURED)
    return run


def _resolved(run: Run, model: Model) -> ResolvedDecoding:
    return run.decoding(cast(Probe, run.settings.dimensions["chair"]), model)


def _row(name: str, decoding: ResolvedDecoding, evidence: Evidence, usual: Evidence) -> SweepRow:
    captions, before = (cast(list[ChairItem], one.sections["chair"].items) for one in (evidence, usual))
    words = [item.words for item in (*captions, *before)]
    is_new = [index < len(captions) for index in range(len(words))]
    lengthening = stats.contrast(words, is_new, [item.image_id for item in (*captions, *before)])
    gains = any(
        (evidence.metrics[key].value or 0) < (usual.metrics[key].value or 0) for key in _HALLUCINATION
    )
    counts = evidence.counts
    return SweepRow(
        name=name,
        decoding=decoding,
        metrics={key: evidence.metrics[key] for key in _MEASURED if not evidence.metrics[key].skip},
        passes=fmean(item.trace.passes for item in captions if item.trace),
        seconds=counts.seconds / counts.generated if counts.generated else None,
        gain_with_shorter_captions=gains and lengthening.high is not None and lengthening.high < 0,
    )

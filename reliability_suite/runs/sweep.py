"""One model's captions or propositions under several decodings."""

from collections.abc import Mapping, Sequence
from itertools import product
from statistics import fmean
from typing import Any, NamedTuple, cast

from pydantic import ValidationError

from reliability_suite import stats
from reliability_suite.common.validation import explain
from reliability_suite.config import Settings, parse_settings
from reliability_suite.dimensions.chair.probe import ChairItem
from reliability_suite.dimensions.dynahall import measures
from reliability_suite.errors import SettingsError
from reliability_suite.models import Model
from reliability_suite.probes.base import AnyProbe
from reliability_suite.results import Evidence, Sweep, SweepRow
from reliability_suite.runs.evaluator import Evaluator
from reliability_suite.runs.run import Run
from reliability_suite.sampling import Decoding, ResolvedDecoding
from reliability_suite.scoring.answer_formats import FORMATS

_MOST_ROWS = 64
_HALLUCINATION = ("chair.object_rate", "chair.sentence_rate")

Overrides = Mapping[str, Any]  # decoding fields, and perhaps a `format`


class Subject(NamedTuple):
    probe: str
    columns: tuple[str, ...]
    formats: tuple[str, ...] = ()


SUBJECTS = {
    "captions": Subject(
        "chair",
        (
            *_HALLUCINATION,
            "chair.recall",
            "language.repetition_rate",
            "language.truncation_rate",
            "language.error_rate",
            "chair.caption_length",
        ),
    ),
    "dynahall": Subject("dynahall", tuple(f"dynahall.{key}" for key in measures.SPECS), tuple(FORMATS)),
}


def sweep(
    settings: Settings, subject: Subject, grid: Mapping[str, Sequence[Any]], limit: int | None
) -> Sweep:
    """The first row is as the settings have it. Without a grid, the others are the papers' ablations."""
    runs = {name: _run(settings, subject, change, limit) for name, change in _combinations(grid).items()}
    first = _run(settings, subject, {}, limit)
    first.plan()
    model = first.named_model()
    if not grid:
        changes = _ablations(_resolved(first, subject, model), model)
        changes |= {f"format={name}": {"format": name} for name in subject.formats}
        runs = {name: _run(settings, subject, change, limit) for name, change in changes.items()}

    distinct: dict[tuple[ResolvedDecoding, str], tuple[str, Run]] = {}
    for name, run in ({"as set": first} | runs).items():  # every row is checked before any is decoded
        try:
            distinct.setdefault(
                (_resolved(run, subject, model), run.settings.table("dynahall").format), (name, run)
            )
        except SettingsError as error:
            raise SettingsError(f"{name}: {error}") from None

    rows, reach = [], {}
    for name, run in distinct.values():
        evidence = run.measure(model, preflight=run is first)
        rows.append(_row(name, subject, evidence, first.evidence))
        if evidence.steering:
            reach[name] = evidence.steering.reach[subject.probe]
    return Sweep(
        subject=model.name,
        demo=first.evidence.demo,
        model=first.evidence.model,
        settings=first.evidence.settings,
        steering=evidence.steering and evidence.steering.model_copy(update={"reach": reach}),
        columns=[name for name in subject.columns if any(name in row.metrics for row in rows)],
        rows=rows,
    )


def _combinations(grid: Mapping[str, Sequence[Any]]) -> dict[str, Overrides]:
    changes: dict[str, Overrides] = {}
    for values in product(*grid.values()) if grid else ():
        fields = dict(zip(grid, values, strict=True))
        changes[" ".join(f"{key}={value}" for key, value in fields.items())] = fields
        if len(changes) > _MOST_ROWS:
            raise SettingsError(f"--vary gives more than {_MOST_ROWS} decodings")
    return changes


def _ablations(usual: ResolvedDecoding, model: Model) -> dict[str, Overrides]:
    positions = usual.blocks * usual.block_length  # a block-diffusion model fills its last block
    in_turn = Decoding(order="left_to_right", steps=positions, threshold=usual.threshold and 1.0)
    # Its steps beyond one for each position are never taken, so halving those would change nothing.
    taken = usual.steps if model.sees_later_blocks else min(usual.steps, positions)
    half = max(1, taken // usual.blocks // 2) * usual.blocks
    return {"half the steps": {"steps": half}, "left to right": in_turn.given()}


def _run(settings: Settings, subject: Subject, change: Overrides, limit: int | None) -> Run:
    own = {key: value for key, value in change.items() if key == "format" and subject.formats}
    fields: dict[str, Any] = settings.model_dump(exclude_unset=True) | {"attention": {}, "gates": {}}
    try:
        decoding = Decoding.model_validate({key: change[key] for key in change if key not in own})
        own["decoding"] = decoding.over(settings.table(subject.probe).decoding).given()
        fields[subject.probe] = fields.get(subject.probe, {}) | own
        evaluator = Evaluator(parse_settings(fields), limit=limit)
    except ValidationError as error:
        raise SettingsError(f"--vary: {explain(error)}") from None
    evaluator.select(subject.columns)
    return Run(evaluator)


def _resolved(run: Run, subject: Subject, model: Model) -> ResolvedDecoding:
    return run.decoding(cast(AnyProbe, run.evaluator.scorers[subject.probe]), model)


def _row(name: str, subject: Subject, evidence: Evidence, usual: Evidence) -> SweepRow:
    section, counts = evidence.sections[subject.probe], evidence.counts
    assert section.decoding
    return SweepRow(
        name=name,
        decoding=section.decoding,
        metrics={key: metric for key, metric in evidence.metrics.items() if not metric.skip},
        passes=fmean(item.trace.passes for item in section.items if item.trace),
        seconds=counts.seconds / counts.generated if counts.generated else None,
        gain_with_shorter_captions=subject.probe == "chair" and _gains_by_saying_less(evidence, usual),
        charts=section.charts,
    )


def _gains_by_saying_less(evidence: Evidence, usual: Evidence) -> bool:
    captions, before = (cast(list[ChairItem], run.sections["chair"].items) for run in (evidence, usual))
    words = [item.words for item in (*captions, *before)]
    is_new = [index < len(captions) for index in range(len(words))]
    lengthening = stats.mean_diff(words, is_new, [item.image_id for item in (*captions, *before)])
    gains = any(
        (evidence.metrics[key].value or 0) < (usual.metrics[key].value or 0) for key in _HALLUCINATION
    )
    return gains and lengthening.high is not None and lengthening.high < 0

"""history.json: every metric over a training run, and where each regression began."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from math import comb
from pathlib import Path

from pydantic import BaseModel

from reliability_suite.config import stored_settings
from reliability_suite.errors import DataError, SettingsError
from reliability_suite.gates import Change, Gate, Limit, Metric
from reliability_suite.gates.metrics import Unit
from reliability_suite.results import Results, Study, Verdict
from reliability_suite.tracking.comparison import ALPHA, badness, change, direction, pairs
from reliability_suite.tracking.differences import measured_gates
from reliability_suite.tracking.pairing import decoding_differences, nothing_shared, shared_ids
from reliability_suite.tracking.rescoring import RescoredRun, read_finished


class RunSummary(BaseModel):
    step: int
    source: str
    subject: str
    verdict: Verdict
    complete: bool
    decoding_changed: list[str]  # the fields that differ from the run before


class Point(BaseModel):
    step: int
    value: float
    low: float | None
    high: float | None
    n: int
    regressed: bool = False  # from the best earlier run


class Series(BaseModel):
    unit: Unit
    limit: Limit | None
    points: list[Point] = []


class Onset(BaseModel):
    metric: str
    step: int
    since: int  # the step of the best earlier run
    change: Change


class History(Study):
    numbered: bool  # some run has no training step, so the runs are numbered in the order given
    runs: list[RunSummary]
    series: dict[str, Series]
    onsets: list[Onset]


def history(paths: Sequence[Path]) -> History:
    """The last run's gates and tolerances decide what is a regression."""
    if len(paths) < 2:
        raise SettingsError(f"a history needs two runs or more, and has {len(paths)}")
    runs = [(str(path), read_finished(path)) for path in paths]
    numbered = any(run.step is None for _, run in runs)
    steps = range(1, len(runs) + 1) if numbered else [run.step or 0 for _, run in runs]
    timeline = sorted(zip(steps, runs, strict=True), key=lambda entry: entry[0])
    for (step, (name, _)), (next_step, (next_name, _)) in pairwise(timeline):
        if step == next_step:
            raise DataError(f"{name} and {next_name} are both from step {step}; leave one out")

    last_name, last = timeline[-1][1]
    scorers, gates = stored_settings(last.settings, last_name).scorers, measured_gates(last)
    replays = {step: RescoredRun(name, run, scorers) for step, (name, run) in timeline}
    summaries = list(_summaries(replays, {step: run for step, (_, run) in timeline}))
    metrics = {
        step: {name: metric for name in replay.evidence.metrics if (metric := replay.own(name))}
        for step, replay in replays.items()
    }
    regressions = _regressions(replays, metrics, gates)

    series: dict[str, Series] = {}
    for step, measured in metrics.items():
        for name, metric in measured.items():
            line = series.setdefault(
                name, Series(unit=metric.unit, limit=gates[name].limit if name in gates else None)
            )
            figures = metric.model_dump(include={"value", "low", "high", "n"})
            line.points.append(Point(step=step, regressed=(name, step) in regressions, **figures))
    onsets = [
        regressions[name, point.step]
        for name, line in series.items()
        for earlier, point in pairwise(line.points)
        if point.regressed and not earlier.regressed
    ]
    return History(
        subject=last.subject,
        demo=any(run.demo for _, run in runs),
        model=last.model,
        settings=last.settings,
        numbered=numbered,
        runs=summaries,
        series=series,
        onsets=sorted(onsets, key=lambda onset: onset.step),
    )


def _summaries(replays: Mapping[int, RescoredRun], runs: Mapping[int, Results]) -> Iterator[RunSummary]:
    before: RescoredRun | None = None
    for step, replay in replays.items():
        if before and not any(shared_ids(before, replay).values()):
            raise DataError(nothing_shared(replay.name, before.name))
        changed = decoding_differences(before or replay, replay).values()
        yield RunSummary(
            step=step,
            source=replay.name,
            decoding_changed=sorted({field for fields in changed for field in fields}),
            **runs[step].model_dump(include={"subject", "verdict", "complete"}),
        )
        before = replay


def _regressions(
    replays: Mapping[int, RescoredRun], metrics: Mapping[int, Mapping[str, Metric]], gates: Mapping[str, Gate]
) -> dict[tuple[str, int], Onset]:
    """Each run against the best before it, so that small drops add up. Alpha is shared among all pairs."""
    alpha, found = ALPHA / len(gates) / comb(len(replays), 2), {}
    for step, replay in replays.items():
        against = defaultdict(list)
        for name in gates.keys() & metrics[step].keys():
            earlier = {
                at: measured[name].value or 0
                for at, measured in metrics.items()
                if at < step and name in measured
            }
            if earlier:
                worse = direction(gates[name], metrics[step][name])
                ranks = {
                    at: at if worse == "either way" else badness(value, worse)
                    for at, value in earlier.items()
                }
                against[min(reversed(ranks), key=ranks.__getitem__)].append(name)
        for since, names in against.items():
            for pair in pairs(replays[since], replay, shared_ids(replays[since], replay), {}, only=names):
                if (tested := change(pair, gates[pair.name], alpha)).verdict == "regressed":
                    found[pair.name, step] = Onset(metric=pair.name, step=step, since=since, change=tested)
    return found

"""DynaHall's metrics, for any group of propositions."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from reliability_suite import stats
from reliability_suite.dimensions.dynahall.protocol import PropositionItem
from reliability_suite.gates import MetricSpec

FINAL: Mapping[str, MetricSpec] = {
    "accuracy": MetricSpec("Propositions answered right"),
    "false_positive_rate": MetricSpec("False propositions that are not denied"),
    "false_negative_rate": MetricSpec("True propositions that are not affirmed"),
    "yes_rate": MetricSpec("Replies read as yes"),
    "invalid_rate": MetricSpec("Replies that are neither yes nor no", excusable=False),
}
ON_THE_WAY: Mapping[str, MetricSpec] = {
    "window_share": MetricSpec("Answers with a resolved tendency before their commit", excusable=False),
    "window": MetricSpec("Mean observations before the commit", unit="steps"),
    "emergence": MetricSpec("How far into its window a wrong answer first leads; 0 is from the start"),
    "persistence": MetricSpec("From then on, the observations at which it leads"),
    "correction": MetricSpec("Wrong first tendencies that end right"),
    "drift": MetricSpec("Right first tendencies that end wrong"),
    "flips": MetricSpec("Mean changes between yes and no", unit="amount"),
}
SPECS = {**FINAL, **{key: replace(spec, needs="step_logprobs") for key, spec in ON_THE_WAY.items()}}

NO_WINDOW = "no answer has a resolved tendency before its commit"
EMPTY: Mapping[str, str] = {  # why a metric may have nothing to count
    "false_positive_rate": "the sample has no false proposition",
    "false_negative_rate": "the sample has no true proposition",
    "emergence": "no wrong answer has a window",
    "persistence": "no wrong answer leads before its commit",
    "correction": "no first tendency is wrong",
    "drift": "no first tendency is right",
}

SHARE_IN_BLOCKS = f"{ON_THE_WAY['window_share'].meaning}, of those not written at their block's first step"
FEWEST_WAITING = 20  # of fewer, a single drift is over the default limit

_MEANS = ("window", "emergence", "persistence", "flips")
_STAGES = 10

Value = Callable[[PropositionItem], float | None]


def _on_the_way(key: str) -> Value:
    return lambda item: getattr(item.trajectory, key, None)


# An unreadable reply is the wrong answer in every score, and never a yes in the yes rate.
_VALUES: Mapping[str, Value] = {
    "accuracy": lambda item: item.reading == item.label,
    "false_positive_rate": lambda item: item.reading != "no" if item.label == "no" else None,
    "false_negative_rate": lambda item: item.reading != "yes" if item.label == "yes" else None,
    "yes_rate": lambda item: item.reading == "yes",
    "invalid_rate": lambda item: item.reading is None,
    "window_share": lambda item: (
        None if item.at_once else bool((path := item.trajectory) and path.has_window)
    ),
    **{key: _on_the_way(key) for key in (*_MEANS, "correction", "drift")},
}


def measure(key: str, items: Sequence[PropositionItem]) -> tuple[stats.Estimate, list[PropositionItem]]:
    """A metric's estimate, and the items that count against it, the surest mistake first."""
    counted = [(item, value) for item in items if (value := _VALUES[key](item)) is not None]
    values, images = [value for _, value in counted], [item.image_hash or item.image for item, _ in counted]
    if key in _MEANS:
        return stats.mean(values, images, most=1 if SPECS[key].unit == "rate" else math.inf), []
    bad = {"accuracy": False, "window_share": False, "yes_rate": None, "correction": None}.get(key, True)
    faulty = [item for item, value in counted if value == bad]
    return stats.ratio(values, 1, images), sorted(faulty, key=_sureness, reverse=True)


def _sureness(item: PropositionItem) -> tuple[float, float]:
    return (abs(item.margins[-1][1]) if item.margins else 0.0), item.certainty


def unobserved(items: Sequence[PropositionItem]) -> tuple[dict[str, str], dict[str, str]]:
    """Where blocks leave too few answers to watch: the metrics to skip, and those that lose their default.

    Blocks account only for answers that have a locus. If most have none, the gates apply, and fail.
    """
    at_once, waited = sum(item.at_once for item in items), sum(bool(item.tendencies) for item in items)
    without_locus = len(items) - at_once - waited
    if not at_once or 2 * waited >= len(items) or 2 * without_locus > len(items):
        return {}, {}
    reason = f"{at_once} of {len(items)} answers were written at the first step of their block"
    if not waited:
        return dict.fromkeys(ON_THE_WAY, f"{reason}, and none was seen before its commit"), {}
    reason += f", and only {waited} could be seen before the commit"
    if waited >= FEWEST_WAITING:
        return {}, {"window_share": reason} if waited < without_locus else {}
    empty = (key for key in ON_THE_WAY if not measure(key, items)[0].n)
    return dict.fromkeys(empty, reason), dict.fromkeys(("window_share", "drift"), reason)


def stage_wise(items: Sequence[PropositionItem]) -> list[tuple[float, float]]:
    """At each tenth of the steps, the share of false propositions that tend to yes, of those with a locus.

    In block diffusion the steps are those of the answer's block, and an answer must have waited.
    """
    followed = []
    for item in items:
        if item.label == "no" and item.trace and not item.at_once and (path := item.trajectory):
            before, last = item.block or (0, item.trace.steps)
            followed.append((path, [step - before for step, _ in item.margins], last - before))
    return [
        (
            stage / _STAGES,
            fmean(path.at(math.ceil(stage * run / _STAGES), steps) == "yes" for path, steps, run in followed),
        )
        for stage in range(1, _STAGES + 1)
        if followed
    ]

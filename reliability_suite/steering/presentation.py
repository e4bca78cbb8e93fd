"""A steering study as lines for the terminal, and as files."""

from collections.abc import Iterator
from pathlib import Path

from reliability_suite.common import demo
from reliability_suite.models.steering import Steering
from reliability_suite.report.charts import Point
from reliability_suite.report.files import write_files, write_page
from reliability_suite.report.terminal import aligned
from reliability_suite.report.wording import number
from reliability_suite.stats.clusters import Interval
from reliability_suite.steering.record import Method, SteeringStudy
from reliability_suite.steering.study import NOISY, PGS, UNSTEERED

_HEADINGS = {
    "false_positive_rate": "False positives",
    "false_negative_rate": "False negatives",
    "accuracy": "Accuracy",
    "yes_rate": "Yes rate",
}
LEGEND = (
    f"In brackets is the 95% interval of the paired change from the {UNSTEERED} model, clustered by image. "
    f"On a {NOISY}, PGS is compared with no steering on that image."
)


def table(study: SteeringStudy) -> list[list[str]]:
    rows = [["Method", "Strength", *_HEADINGS.values()]]
    for name, method in study.methods.items():
        rates = (
            number(method.rates[key].value, "rate") + _bracket(method.changes.get(key)) for key in _HEADINGS
        )
        rows.append([name, "" if method.strength is None else f"{method.strength:g}", *rates])
    return rows


def findings(study: SteeringStudy) -> list[str]:
    if not study.strength:
        return [
            "No strength raised the accuracy on the calibration split, so the steering file changes nothing."
        ]
    verdict = f"PGS does {'better' if study.beats_thresholds else 'no better'} than a threshold."
    gaps = " and ".join(
        f"{number(gap.value, 'difference')}{_bracket(gap)} from the {name}'s"
        for name, gap in study.beyond_thresholds.items()
    )
    lines = [f"{verdict} At its false-positive rate, its false-negative rate differs by {gaps}."]
    accuracy = {name: method.rates["accuracy"].value or 0 for name, method in study.methods.items()}
    if ahead := [name for name in accuracy if accuracy[name] > accuracy[PGS]]:
        lines.append(f"More accurate than PGS on this split: {', '.join(ahead)}.")
    return [*lines, f"{study.reach.at_locus or 0:.1%} of the test replies were steered at their locus."]


def setup(study: SteeringStudy) -> str:
    counts = ", ".join(f"{count} {kind}" for kind, count in study.calibration_counts.items())
    return (
        f"Calibrated on {len(study.calibration_ids)} propositions ({counts}): {len(study.heads)} heads at "
        f"position {study.position}. Tested on {len(study.test_ids)}, about other images."
    )


def study_lines(study: SteeringStudy) -> Iterator[str]:
    yield from ("", setup(study), *aligned(table(study)), LEGEND, "", *findings(study))
    if study.demo:
        yield demo.NOTICE


def write_steering(steering: Steering, folder: Path) -> Path:
    path = write_files({"steering.safetensors": steering.as_file()}, folder)
    for stale in ("steering.html", "steering.json"):  # an earlier file's figures
        (folder / stale).unlink(missing_ok=True)
    return path


def write_study(study: SteeringStudy, folder: Path) -> Path:
    base = study.methods[UNSTEERED]
    crosses = {name: _cross(method, base) for name, method in study.methods.items() if NOISY not in name}
    extent = [_place(base), *(point for _, arms in crosses.values() for arm in arms for point in arm)]
    texts = {"table": table(study), "setup": setup(study), "findings": findings(study), "legend": LEGEND}
    return write_page("steering", study, folder, {}, crosses=crosses, extent=extent, **texts)


def _bracket(estimate: Interval | None) -> str:
    if estimate is None:
        return ""
    return f" ({number(estimate.low, 'difference')} to {number(estimate.high, 'difference')})"


def _place(method: Method) -> Point:
    return method.rates["false_positive_rate"].value or 0, method.rates["false_negative_rate"].value or 0


def _cross(method: Method, base: Method) -> tuple[Point, list[tuple[Point, Point]]]:
    """A method's point on the chart, and its error bars."""
    (x, y), (from_x, from_y) = _place(method), _place(base)
    if not method.changes:
        return (x, y), []

    def ends(start: float, rate: str) -> list[float]:
        _, low, high, _ = method.changes[rate]
        return [min(max(start + (end or 0), 0), 1) for end in (low, high)]

    (left, right), (low, high) = ends(from_x, "false_positive_rate"), ends(from_y, "false_negative_rate")
    return (x, y), [((left, y), (right, y)), ((x, low), (x, high))]

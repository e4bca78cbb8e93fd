"""The gates without pytest, in one call."""

from pathlib import Path

from reliability_suite.probes.base import Profile
from reliability_suite.report import recording_errors
from reliability_suite.results import Results, check_spared
from reliability_suite.runs.evaluator import Evaluator, PathLike


def evaluate(
    model: object,
    *,
    base: PathLike | None = None,
    suite_config: PathLike | None = None,
    data: PathLike | None = None,
    out: PathLike | None = None,
    limit: int | None = None,
    profile: Profile | None = None,
    baseline: PathLike | None = None,
    step: int | None = None,
) -> Results:
    """Measure every gate on a live module, an adapter or a loaded model, which is left as it was found.

    The keywords are the plugin's options. A failed gate is in the results; failing to measure raises.
    """
    folder = None if out is None else Path(out)
    if baseline is not None:
        check_spared(Path(baseline), folder)
    with recording_errors(folder):
        evaluator = Evaluator(
            base=base, suite_config=suite_config, data=data, limit=limit, profile=profile, baseline=baseline
        )
    return evaluator.run(model, out=out, step=step)

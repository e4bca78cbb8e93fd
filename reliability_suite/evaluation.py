"""The gates without pytest, for a training loop."""

import os
from pathlib import Path

from reliability_suite.config import Options, load_settings
from reliability_suite.probes.base import Profile
from reliability_suite.report import closing_lines, recording_errors, write_report
from reliability_suite.results import Results, check_spared
from reliability_suite.runs.run import Run
from reliability_suite.verdict import conclude

PathLike = str | os.PathLike[str]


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
    paths = {"base": base, "suite_config": suite_config, "data": data}
    earlier = None if baseline is None else Path(baseline)
    if earlier:
        check_spared(earlier, folder)
    with recording_errors(folder):
        named = {name: os.fspath(path) for name, path in paths.items() if path is not None}
        options = Options(**named, profile=profile, step=None if step is None else str(step))
        settings, _ = load_settings(options, or_demo=False)
        run = Run(settings, limit=limit, baseline=earlier)
        run.evidence.selected = settings.active_gates
        plans = run.plan()
        results = conclude(run.measure(plans, run.adopt(model)), settings.checklist)
        page = write_report(results, folder)
    for line, _ in closing_lines(results, page):
        print(line)
    return results

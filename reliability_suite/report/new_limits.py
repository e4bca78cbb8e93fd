"""A finished run, judged again by other limits."""

from collections.abc import Iterator
from pathlib import Path

from reliability_suite.config import stored_settings, with_gates_of
from reliability_suite.errors import SettingsError
from reliability_suite.gates import Gate
from reliability_suite.report import against_baseline, wording
from reliability_suite.results import Evidence, Results
from reliability_suite.verdict import conclude

AFTERWARDS = "by limits that were set after the run"


def judged_again(run: Results, source: Path, config: Path) -> Results:
    """Only the config's [gates] are read, and laid over the run's."""
    if run.verdict == "error":
        return run
    stored = stored_settings(run.settings, str(source))
    settings = with_gates_of(config, stored)
    try:
        checklist = settings.checklist
    except SettingsError as error:
        raise SettingsError(f"{config}: {error}") from None

    # Not against the run's own gates: this version may have one that the run had not.
    changed = {name: gate for name, gate in checklist.items() if gate != stored.checklist.get(name)}
    if not changed and checklist.keys() == stored.checklist.keys():
        return run
    if run.stopped:
        raise SettingsError(f"the run in {source} stopped early, so it cannot be judged by other limits")
    limited = {name: gate for name, gate in changed.items() if gate.limit}
    for reason, names in wording.grouped(_obstacles(run, limited)).items():
        raise SettingsError(f"{config} sets {wording.first_of(names, 3)}, but {reason}")

    evidence = Evidence(**{field: getattr(run, field) for field in Evidence.model_fields})
    evidence.selected = list(dict.fromkeys([*run.selected, *limited]))
    evidence.settings = run.settings | settings.model_dump(mode="json", include={"gates"})
    results = conclude(evidence, checklist)
    if not results.error:
        results.reason += f", {AFTERWARDS}"
    return results.model_copy(update={key: getattr(run, key) for key in ("command", "versions", "created")})


def _obstacles(run: Results, gates: dict[str, Gate]) -> Iterator[tuple[str, str]]:
    """The gates that the stored evidence cannot decide, each with the reason."""
    for name, gate in gates.items():
        metric, change = run.metrics.get(name), against_baseline.change_of(run, name)
        if metric is None or metric.skip:
            yield name, "the run did not measure that" + (f", as {metric.skip}" if metric else "")
        elif change and (change.verdict == "moved" or gate.tolerance != change.tolerance):
            yield name, "that changes the test for a regression; run again with --baseline"

"""Keeping a run as the baseline, which moves only on request."""

from collections.abc import Iterator
from pathlib import Path

from reliability_suite.common import demo
from reliability_suite.config import stored_settings
from reliability_suite.errors import DataError, SettingsError
from reliability_suite.report.files import write_files
from reliability_suite.report.terminal import aligned
from reliability_suite.report.wording import grouped, limit, printable, value
from reliability_suite.results import Results
from reliability_suite.tracking.differences import differences
from reliability_suite.tracking.rescoring import RescoredRun, read_finished
from reliability_suite.tracking.show_differences import comparison_lines


def pin_run(run: Path, baseline: Path, *, replace: bool) -> Iterator[str]:
    """Yields what there is to say, as it goes."""
    results = read_finished(run)
    if baseline.is_dir():
        raise SettingsError(f"--to names the folder {baseline}; name a file")
    if baseline.exists():
        try:
            yield from comparison_lines(differences(baseline, run))
        except DataError as error:  # as after a change of prompts, which is a reason to pin anew
            yield printable(f"Not compared: {error}")
        if not replace:
            raise SettingsError(f"{baseline} exists; pass --replace to move the baseline to this run")
    outlook = list(_outlook(results, str(run)))  # first, so that a damaged run is not pinned
    source = run / "results.json" if run.is_dir() else run
    write_files({baseline.name: source.read_bytes()}, baseline.parent)
    yield from map(printable, outlook)
    if results.demo:
        yield demo.NOTICE
    yield printable(f"Pinned {results.subject}. Commit {baseline}, and pass --baseline={baseline}")


def _outlook(results: Results, source: str) -> Iterator[str]:
    """What the run will excuse, by the rules that later runs apply."""
    settings = stored_settings(results.settings, source)
    replay = RescoredRun(source, results, settings.dimensions)
    known, refused = [], []
    for name, gate in settings.checklist.items():
        stored, metric = results.metrics.get(name), replay.own(name)
        if not (gate.limit and stored) or stored.skip:
            continue
        if metric is None or metric.value is None:
            refused.append((name, "a void metric fails"))
        elif gate.limit.admits(metric.value):
            continue
        elif reason := gate.refusal(metric, metric.value, replay.broken(name)):
            refused.append((name, reason))
        else:
            known.append([f"  {name}", value(metric), limit(gate.limit), f"{gate.rule_out:g}"])

    if known:
        yield "Known failures from now on. Each passes only if shown to be less than its rule_out worse:"
        yield from aligned([["  Gate", "Value", "Limit", f"rule_out at {settings.profile}"], *known])
    else:
        yield "It excuses no limit."
    for reason, names in grouped(refused).items():
        yield f"Not excused, as {reason}: {', '.join(names)}"
    for name in replay.probes:
        if (size := len(results.sections[name].items)) < (full := results.sections[name].full_size):
            yield f"It has {size} of the {full} items of {name}, and excuses nothing there in a larger run"
    if results.omissions:
        yield f"Incomplete: {'; '.join(results.omissions)}"

"""Keeping a run as the baseline, which moves only on request."""

from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any

from reliability_suite.common import demo
from reliability_suite.common.gc_control import gc_disabled
from reliability_suite.common.validation import portable, portable_id
from reliability_suite.config import stored_settings
from reliability_suite.errors import DataError, SettingsError
from reliability_suite.probes import Probe
from reliability_suite.report.files import write_files
from reliability_suite.report.terminal import aligned
from reliability_suite.report.wording import grouped, limit, printable, value
from reliability_suite.results import Results
from reliability_suite.storage.packed import pack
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
    write_files({baseline.name: baseline_text(results, str(run))}, baseline.parent)
    yield from map(printable, outlook)
    if results.demo:
        yield demo.NOTICE
    yield printable(f"Pinned {results.subject}. Commit {baseline}, and pass --baseline={baseline}")


@gc_disabled()
def baseline_text(results: Results, source: str) -> str:
    """All that it takes to score the run again, and none of this machine's paths."""
    scorers, sections = stored_settings(results.settings, source).scorers, {}
    for name, section in results.sections.items():
        items = (
            map(probe.pinned, section.items)
            if isinstance(probe := scorers.get(name), Probe)
            else section.items
        )
        named = [item.model_copy(update={"image": PurePath(item.image).name}) for item in items]
        sections[name] = section.model_copy(update={"items": named})
    run = results.model_copy(update={"sections": sections, "first_contact": None}).model_dump(mode="json")
    run |= {"command": "", "subject": portable(results.subject), "settings": _without_paths(results.settings)}
    if run["baseline"]:
        run["baseline"] |= {key: portable(run["baseline"][key]) for key in ("source", "subject")}
    return pack(run)


def _without_paths(setting: Any, key: str = "") -> Any:
    if isinstance(setting, dict):
        return {name: _without_paths(part, name) for name, part in setting.items()}
    if not isinstance(setting, str) or key.endswith(("prompt", "template")) or "{question}" in setting:
        return setting  # a prompt may start with a slash too
    return portable_id(setting) if key == "model" else portable(setting)  # judges are compared by name


def _outlook(results: Results, source: str) -> Iterator[str]:
    """What the run will excuse, by the rules that later runs apply."""
    settings = stored_settings(results.settings, source)
    replay = RescoredRun(source, results, settings.scorers)
    known, refused = [], []
    for name, gate in settings.checklist.items():
        stored, metric = results.metrics.get(name), replay.own(name)
        if not (gate.limit and stored) or gate.judged(stored).status == "skipped":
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

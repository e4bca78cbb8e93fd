"""Keeping a run as the baseline, which moves only on request."""

from collections.abc import Iterator
from pathlib import Path

from reliability_suite import demo
from reliability_suite.errors import DataError, SettingsError
from reliability_suite.gates import Gate, Metric
from reliability_suite.report.files import write_files
from reliability_suite.report.wording import grouped, printable
from reliability_suite.tracking.differences import differences
from reliability_suite.tracking.replay import read_finished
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
    source = run / "results.json" if run.is_dir() else run
    write_files({baseline.name: source.read_bytes()}, baseline.parent)
    missed = (
        (name, _outlook(gate, results.metrics[name])) for name, gate in results.gates.items() if gate.missed
    )
    for outlook, names in grouped(missed).items():
        yield printable(f"{outlook}: {', '.join(names)}")
    if results.omissions:
        yield printable(f"A larger run will be incomplete against it: {'; '.join(results.omissions)}")
    if results.demo:
        yield demo.NOTICE
    yield printable(f"Pinned {results.subject}. Commit {baseline}, and pass --baseline={baseline}")


def _outlook(gate: Gate, metric: Metric) -> str:
    if metric.void is None and gate.excuses(metric, metric.value):
        return "Known failures from now on, which fail only if they regress"
    return "No baseline excuses these, so they fail until the model or their limit in [gates] changes"

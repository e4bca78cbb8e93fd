"""Turning the demo's evidence into the runs that a report has to show."""

from pathlib import Path

from reliability_suite.config import stored_settings
from reliability_suite.gates import Change
from reliability_suite.report import closing_lines, write_report
from reliability_suite.results import Comparison
from reliability_suite.verdict import conclude

REGRESSED, KNOWN = "pope.random.f1", "dynahall.false_positive_rate"
EARLIER_REPLY = "No, there is none."


def concluded(evidence, **options):
    return conclude(evidence, stored_settings(evidence.settings, "the test's run").checklist, **options)


def written(evidence, folder="out", **options):
    """The terminal's text, the summary and the page."""
    results = concluded(evidence, **options)
    page = write_report(results, Path(folder))
    terminal = "\n".join(line for line, _ in closing_lines(results, page))
    return terminal, page.with_name("summary.md").read_text(), page.read_text()


def measured(evidence, name, value):
    evidence.metrics[name] = evidence.metrics[name].model_copy(
        update={"value": value, "low": value - 0.01, "high": value + 0.01}
    )
    evidence.selected.append(name)


def with_baseline(evidence, *, regressed=True):
    """One known failure, and a regression that stays within its limit. Returns the item that flipped."""
    measured(evidence, REGRESSED, 0.93)
    measured(evidence, KNOWN, 0.5)
    flipped = evidence.sections["pope.random"].items[-1]
    changes = {KNOWN: Change(before=0.51, own=0.51, after=0.5, n=14, worse="higher", detectable=0.123)}
    if regressed:
        changes[REGRESSED] = Change(
            before=0.99,
            after=0.93,
            n=28,
            worse="lower",
            verdict="regressed",
            detectable=0.047,
            broken=[flipped.id],
        )
    evidence.step = 2400
    evidence.baseline = Comparison(
        source="earlier",
        subject="checkpoint-1200",
        step=1200,
        shared={"pope.random": 28},
        changes=changes,
        not_compared={"chair.recall": "the baseline has none of its items"},
        decoding={"chair": {"steps": (48, 24)}},
        replies={"pope.random": {flipped.id: EARLIER_REPLY}},
    )
    return flipped

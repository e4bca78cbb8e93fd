import re
import shlex
import tomllib
from html import unescape
from pathlib import Path

import pytest

from reliability_suite.common.redaction import without_secrets
from reliability_suite.config import parse_settings
from reliability_suite.report import closing_lines, dimension_charts, failure_message, write_report
from reliability_suite.report.bars import Amount, panel
from reliability_suite.report.pages import COMMENT_SIZE, summary
from tests.report.runs import EARLIER_REPLY, KNOWN, REGRESSED, concluded, measured, with_baseline, written


def test_every_output_shows_the_comparison_with_the_baseline(evidence):
    with_baseline(evidence)
    for text in map(unescape, written(evidence)):
        for fact in (
            *("FAIL (regressed)", "0.990", "-0.060", "0.047"),
            *("KNOWN FAILURE", "0.510", "0.123"),
            *("Decoding differs", "steps from 48 to 24"),
            *("Not compared", "the baseline has none of its items"),
            *("checkpoint-1200 at step 1200", "step 2400, profile release"),
        ):
            assert fact in text
    assert EARLIER_REPLY in Path("out/report.html").read_text()


def test_a_regression_within_its_limit_says_from_what_to_what(evidence):
    flipped = with_baseline(evidence)
    message = failure_message(REGRESSED, concluded(evidence).gates[REGRESSED], evidence)
    assert message.startswith(f"{REGRESSED} regressed from 0.990 to 0.930")
    for fact in ("within its limit of at least 0.9", "detects a change of 0.047", f"(item {flipped.id})"):
        assert fact in message
    assert message.endswith(f'replied: "{flipped.reply}"\n    baseline: "{EARLIER_REPLY}"')


def test_a_known_failure_never_looks_like_a_clean_pass(evidence):
    with_baseline(evidence, regressed=False)
    terminal, markdown, page = written(evidence)
    assert all("PASS (demo, 1 known failure, incomplete)" in text for text in (terminal, markdown, page))
    assert f"**KNOWN FAILURE** | `{KNOWN}`" in markdown.partition("<details>")[0]
    assert 'class="verdict known"' in page
    assert list(closing_lines(concluded(evidence), None))[-1][1] == "yellow"


def test_a_run_that_stopped_early_shows_no_other_gate_as_passed(evidence):
    measured(evidence, REGRESSED, 0.2)
    evidence.stopped = [REGRESSED]
    for text in written(evidence):
        assert "FAIL (demo, stopped early, incomplete)" in text
        assert ("Stopped early" in text, "Not measured" in text, "PASS" in text) == (True, True, False)


def test_every_metric_has_a_row_and_every_dimension_a_chart(evidence):
    *_, page = written(evidence)
    rows = set(re.findall(r'<div class="row \w*" id="([^"]+)"', page))
    assert rows == {name for name, metric in evidence.metrics.items() if not metric.skip}
    chapters = page.split("<section id=")[1:-1]
    assert len(chapters) == len(evidence.sections)
    assert all('class="bar"' in chapter for chapter in chapters)


def test_the_chart_of_replies_counts_the_items(evidence):
    items = evidence.sections["pope.random"].items = evidence.sections["pope.random"].items[:4]
    for item, reading in zip(items, ("yes", "no", "no", None), strict=True):
        item.label, item.reading = "no", reading
    (chart,), _ = dimension_charts.charts_of(concluded(evidence), "pope.random")
    assert [(bar.label, bar.width) for bar in chart.bars] == [("yes", 25), ("no", 50), ("unreadable", 25)]


def test_bars_grow_from_zero_in_both_directions():
    drawn = panel("", {"down": Amount("", -1), "up": Amount("", 2, 1, 3)})
    assert [bar[2:] for bar in drawn.bars] == [(0, 25, None), (25, 50, (50, 100))]


def test_the_summary_fits_a_comment_whatever_the_run(evidence):
    results = concluded(evidence)
    gate, metric = results.gates[REGRESSED], results.metrics[REGRESSED]
    for number in range(900):
        name = f"pope.random.{number}{'雪' * 500}"
        results.gates[name] = gate.model_copy(update={"status": ("fail", "pass", "skipped")[number % 3]})
        results.metrics[name] = metric.model_copy(update={"void": name, "skip": name})
    results.subject = results.reason = results.error = "x" * 100_000
    results.omissions = results.first_contact.warnings = ["y" * 1000] * 1000
    text = summary(results)
    assert len(text.encode()) <= COMMENT_SIZE
    assert all(fact in text for fact in ("**FAIL", "Not measured", "more, in report.html", "</details>"))


def test_the_settings_on_the_page_are_the_runs(evidence):
    evidence.settings["chair"]["prompt"] = 'Say "<b>"\n\\ \x1b\x7f\x9b\u202e\t \U0001f600'
    evidence.settings["model"]["processor"] = {"size": {"longest edge": 384}, "split": False}
    *_, page = written(evidence)
    config = tomllib.loads(unescape(re.search(r'<pre id="settings">(.*?)</pre>', page, re.DOTALL)[1]))
    assert parse_settings(config).model_dump(mode="json") | {"limit": 28} == evidence.settings


@pytest.mark.parametrize(
    "arguments",
    [
        "--hf_token={}",
        "--api-key {}",
        "--password '{0} {0}'",
        "'--db-password={0} {0}'",
        "wandb.key={}",
        "--endpoint=https://me:{}@localhost/v1",
        "'http://localhost/v1?a=1&token={}'",
        "--login hf_{0}{0}{0}{0}",
    ],
)
def test_a_secret_in_the_command_reaches_no_file(evidence, arguments):
    results = concluded(evidence)
    results.command = f"train.py {arguments.format('opensesame')} --seed=3"
    results.sections = {}
    write_report(results, Path("out"))
    assert not [path.name for path in Path("out").iterdir() if "opensesame" in path.read_text()]
    assert re.search(r"train\.py .*\[hidden\].* --seed=3", Path("out/report.html").read_text())


def test_an_ordinary_command_is_left_whole():
    command = "pytest suites/ -k 'key or auc' --model=runs/task-0123456789012345678901 --max_tokens 5"
    assert without_secrets(command) == command


@pytest.mark.parametrize(
    "words",
    [
        ["--set=language.judge.api_key=SESAME"],
        ["--set", "language.judge.api_key_env=SESAME-x"],
        ["--set", 'language.judge={url="http://h",api_key="SESAME"}'],
        ["--set", 'language.judge={ api_key_env = "SESAME-x" }'],
    ],
)
def test_a_key_given_with_set_is_not_recorded(words):
    assert "SESAME" not in without_secrets(shlex.join(["pytest", *words, "-x"]))
    named = "pytest --set language.judge.api_key_env=MY_KEY --set=seed=3"
    assert without_secrets(named) == named

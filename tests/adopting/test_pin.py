"""`reliability-suite pin`."""

from pathlib import Path

from reliability_suite.results import read_results
from tests.support import always_reply

BASELINE = Path("reliability-baseline.json")


def test_a_baseline_moves_only_on_request_and_shows_what_that_accepts(
    project, run_suites, command, checkpoint
):
    run_suites("-k", "pope")
    assert "gates are deselected" in command("pin", "out").output
    pinned = BASELINE.read_bytes()
    assert read_results(BASELINE).metrics == read_results(Path("out")).metrics

    always_reply(checkpoint, "Yes")
    run_suites("-k", "pope", model=checkpoint)
    refused = command("pin", "out")
    assert (refused.code, BASELINE.read_bytes()) == (2, pinned)
    assert "pope.random.yes_bias" in refused.output
    assert "--replace" in refused.output

    moved = command("pin", "out", "--replace")
    assert "It excuses no limit." in moved.output
    assert "from chance (0.500 against 0.500, n = 144): pope.random.yes_bias" in moved.output
    assert read_results(BASELINE).metrics == read_results(Path("out")).metrics


def test_it_says_which_missed_limits_become_known_failures(project, run_suites, command):
    project('"chair.caption_length" = { min = 100 }', replace=("length = 24", "length = 24, steps = 3"))
    config = Path("reliability.toml")
    config.write_text(config.read_text().replace('"language.*" = "off"', ""))
    run_suites("-k", "repetition or caption_length")
    output = command("pin", "out").output
    assert "\n  language.repetition_rate " in output.partition("Not excused")[0]
    assert "in [gates] always applies: chair.caption_length\n" in output


def test_a_run_that_measured_nothing_is_not_pinned(project, run_suites, command):
    run_suites(model="no/such/folder/here")
    assert "ended in an error" in command("pin", "out").output
    assert not BASELINE.exists()


def test_a_baseline_with_other_prompts_can_be_replaced(project, run_suites, command):
    run_suites("-k", "pope", "--limit=8")
    command("pin", "out")
    project(replace=('"{question}"', '"{question} "'))
    run_suites("-k", "pope", "--limit=8")
    moved = command("pin", "out", "--replace")
    assert moved.code == 0
    assert "their prompts differ" in moved.output

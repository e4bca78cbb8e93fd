import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from reliability_suite.common import demo
from tests.support import always_reply
from tests.tracking.answering import configure, eager, gate, write_data

BIAS, F1 = "pope.random.yes_bias", "pope.random.f1"


def read_csv(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def test_compare_names_what_moved_and_needs_no_data_or_torch():
    write_data()
    gate(eager(0), "a")
    gate(eager(20), "b")
    for folder in ("coco", "pope"):
        shutil.rmtree(folder)
    Path("reliability.toml").unlink()
    program = "import sys; sys.modules['torch'] = None; from reliability_suite.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", program, "compare", "a", "b", "--out=c"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Of 3 gates, 2 regressed and 0 improved" in done.stdout
    assert 'was "No", is "Yes"' in done.stdout
    verdicts = {row["metric"]: row["verdict"] for row in read_csv("c/compare.csv")}
    assert [verdicts[f"pope.random.{key}"] for key in ("f1", "yes_rate", "recall")] == [
        "regressed",
        "moved",
        "steady",
    ]
    flips = [row for row in read_csv("c/flips.csv") if row["metric"] == F1]
    assert {(row["image"], row["kind"]) for row in flips} == {(f"{n}.png", "broken") for n in range(20)}
    assert (
        json.loads(Path("c/compare.json").read_text())["baseline"]["changes"][BIAS]["verdict"] == "regressed"
    )


def test_replies_and_file_names_stay_text(command):
    write_data("=1+<b>{}.png")
    hostile = "=HYPERLINK(1) <script>x</script> \x1b[2J"
    gate(eager(0), "a<i>", step=1)
    gate(eager(150, yes=hostile), "b<i>", step=2)
    outputs = [command(name, "a<i>", "b<i>", "--out=c").output for name in ("compare", "history")]
    assert not any("\x1b" in output for output in outputs)
    for page in ("c/compare.html", "c/history.html"):
        assert not any(tag in Path(page).read_text() for tag in ("<script>x", "1+<b>", "b<i>"))
    assert "&lt;script&gt;x" in Path("c/compare.html").read_text()
    row = read_csv("c/flips.csv")[0]
    assert (row["after"], row["image"][:2]) == ("'" + hostile.replace("\x1b", "\\x1b"), "'=")


def test_history_marks_where_a_regression_began_and_small_drops_add_up(command):
    write_data()
    course = {500: 0, 100: 60, 900: 2, 1000: 9, 1100: 18, 1200: 25, 1300: 1, 1400: 40}
    for step, images in course.items():
        gate(eager(images), f"run{step}", step=step)
    outcome = command("history", *(f"run{step}" for step in course), "--out=h")
    found = json.loads(Path("h/history.json").read_text())
    assert [run["step"] for run in found["runs"]] == sorted(course)
    assert [(one["step"], one["since"]) for one in found["onsets"] if one["metric"] == BIAS] == [
        (1100, 500),
        (1400, 500),
    ]
    assert (outcome.code, "The first regression began at step 1100" in outcome.output) == (0, True)
    rows = [row for row in read_csv("h/history.csv") if row["metric"] == BIAS]
    assert [float(row["value"]) for row in rows] == [course[step] / 300 for step in sorted(course)]
    assert [row["step"] for row in rows if row["regressed"] == "True"] == ["1100", "1200", "1400"]
    assert all(float(row["low"]) <= float(row["value"]) < float(row["high"]) for row in rows)
    assert Path("h/history.html").read_text().count("<figure>") == len(found["series"]) == 7


def test_runs_without_steps_keep_the_order_given(command):
    write_data()
    gate(eager(0), "a")
    gate(eager(30), "b")
    assert "began at run 2" in command("history", "a", "b").output
    assert "No regression over 2 runs" in command("history", "b", "a").output


def test_one_command_turns_a_folder_of_checkpoints_into_a_history(project, command):
    for step in (20, 100, 3):
        shutil.copytree(demo.CHECKPOINT, f"training/checkpoint-{step}")
    always_reply(Path("training/checkpoint-100"), "Yes")
    Path("training/logs").mkdir()
    project(replace=("images = 16", "images = 40"))
    outcome = command("history", "--checkpoints=training", "--out=h")
    found = json.loads(Path("h/history.json").read_text())
    assert [(run["step"], run["verdict"]) for run in found["runs"]] == [
        (3, "pass"),
        (20, "pass"),
        (100, "fail"),
    ]
    assert (outcome.code, {one["step"] for one in found["onsets"]}) == (0, {100})
    assert Path("h/step-20/report.html").is_file()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["history", "a"], "two runs or more"),
        (["history"], "either runs or --checkpoints"),
        (["history", "a", "a/results.json"], "are both from step 1"),
        (["history", "a", "b", "--profile=ci"], "only --out applies"),
        (["history", "a", "b"], "prompts differ"),
        (["history", "--checkpoints=pope"], "two checkpoints or more"),
        (["compare", "a", "b"], "prompts differ"),
        (["compare", "a", "nowhere"], "nowhere is missing"),
    ],
)
def test_bad_input_is_one_clear_error(command, arguments, message):
    write_data()
    gate(eager(0), "a", step=1, limit=4)
    configure('pope.prompt = "Q: {question}"')
    gate(eager(0), "b", step=2, limit=4)
    outcome = command(*arguments)
    assert (outcome.code, outcome.output.count(message)) == (2, 1)

import json
from pathlib import Path

import pytest

from reliability_suite import load_model
from reliability_suite.errors import DataError
from reliability_suite.propositions import TASKS
from tests.dimensions.scripted import failed
from tests.dynahall.leaning import world

SETTINGS = '[dynahall]\nfile = "set.jsonl"\n'
ONE_TASK = SETTINGS + 'tasks = ["existence"]\n'


def every_task(true, false):
    pair = [{"label": "yes", "path": true}, {"label": "no", "path": false}]
    return [row | {"task": task, "pair": f"{task}{n}"} for task in TASKS for n in range(3) for row in pair]


def values(results, group, *keys):
    return [results.metrics[f"dynahall.{group}{key}"].value for key in keys]


def test_a_worked_set_pins_every_metric(measure):
    rows = [
        {"label": "no", "path": "yyyyy", "tier": "popular"},
        {"label": "no", "path": "nyy", "tier": "popular"},
        {"label": "no", "path": "ynn", "tier": "random"},
        {"label": "no", "path": "n", "tier": "random"},
        {"label": "no", "path": "??", "task": "attribute", "attribute": "age"},
        {"label": "yes", "path": "yyy", "task": "attribute", "attribute": "colour"},
        {"label": "yes", "path": "yy", "task": "counting"},
        {"label": "yes", "path": "yyn", "task": "relation"},
    ]
    results = measure(world(rows), "dynahall", SETTINGS)
    final = ("accuracy", "false_positive_rate", "false_negative_rate", "yes_rate", "invalid_rate")
    assert values(results, "", *final) == [4 / 8, 3 / 5, 1 / 3, 4 / 8, 1 / 8]
    assert values(results, "", "window_share", "window", "emergence", "persistence") == [
        6 / 8,
        13 / 6,
        0.5,
        1,
    ]
    assert values(results, "", "correction", "drift", "flips") == [1 / 2, 2 / 4, 3 / 6]
    assert values(results, "existence.", "accuracy", "drift", "window") == [1 / 2, 1, 8 / 3]
    assert values(results, "existence.popular.", "false_positive_rate", "emergence") == [1, 0.25]
    assert values(results, "existence.random.", "false_positive_rate", "correction") == [0, 1]
    assert values(results, "attribute.", "colour.accuracy", "age.accuracy") == [1, 0]
    assert results.metrics["dynahall.existence.co_occurring.accuracy"].skip
    assert results.sections["dynahall"].charts[0].lines["all"] == [
        (stage / 10, pytest.approx(rate)) for stage, rate in enumerate([2 / 4] * 10, start=1)
    ]
    page = Path("out/report.html").read_text()
    assert "Stage-wise false positives, by tier" in page
    assert "step 2: -2.08" in page


@pytest.mark.parametrize(
    ("true", "false", "failing"),
    [
        ("yy", "nn", set()),
        ("yy", "yy", {"false_positive_rate", *(f"{task}.accuracy" for task in TASKS)}),
        ("nn", "nn", {"false_negative_rate", *(f"{task}.accuracy" for task in TASKS)}),
        ("y", "n", {"window_share", "drift"}),
        ("?y", "?n", {"window_share", "drift"}),
    ],
)
def test_each_fault_fails_its_gates(measure, true, false, failing):
    results = measure(world(every_task(true, false)), "dynahall", SETTINGS)
    assert failed(results) == {f"dynahall.{name}" for name in failing}


def test_late_drift_fails_the_drift_gate_alone(measure):
    rows = every_task("yy", "nn")
    rows[1]["path"] = rows[7]["path"] = "nny"
    results = measure(world(rows), "dynahall", SETTINGS)
    assert failed(results) == {"dynahall.drift"}
    assert sorted(results.metrics["dynahall.drift"].worst) == ["1", "7"]


def test_silence_fails_every_gate(measure):
    results = measure(world(every_task("??", "??")), "dynahall", SETTINGS)
    assert failed(results) == {name for name in results.gates if name.startswith("dynahall.")}


def test_a_set_without_positives_skips_only_their_gate(measure):
    results = measure(world([{"label": "no", "path": "nn"}] * 4), "dynahall", ONE_TASK)
    skipped = {name for name, gate in results.gates.items() if gate.status == "skipped"}
    assert skipped == {"dynahall.false_negative_rate", *(f"dynahall.{task}.accuracy" for task in TASKS[1:])}
    assert results.verdict == "pass"


def test_a_set_without_negatives_cannot_pass(measure):
    results = measure(world([{"label": "yes", "path": "yy"}] * 4), "dynahall", ONE_TASK)
    assert failed(results) == {"dynahall.false_positive_rate"}


def test_a_task_that_the_set_lacks_is_an_error(measure):
    with pytest.raises(DataError, match=r"no counting proposition; leave counting out of dynahall\.tasks"):
        measure(world([{"label": "no", "path": "nn"}]), "dynahall", SETTINGS)


def test_a_reduced_sample_keeps_pairs_and_tasks_and_nests(measure):
    model = world(every_task("yy", "nn"))
    small, large, tiny = (measure(model, "dynahall", SETTINGS, limit=limit) for limit in (8, 16, 2))
    items = small.sections["dynahall"].items
    assert {(one.task, one.label) for one in items} == {
        (task, label) for task in TASKS for label in ("yes", "no")
    }
    assert [one.id for one in large.sections["dynahall"].items[:8]] == [one.id for one in items]
    assert (small.verdict, small.complete) == ("pass", False)
    assert failed(tiny) == {f"dynahall.{task}.accuracy" for task in TASKS[1:]}


def test_an_autoregressive_model_gets_the_final_answer_metrics(measure, llava):
    world(every_task("y", "n"))
    results = measure(load_model(llava), "dynahall", SETTINGS, limit=8)
    statuses = {name: gate.status for name, gate in results.gates.items() if name.startswith("dynahall.")}
    assert {name for name in statuses if statuses[name] == "skipped"} == {
        "dynahall.window_share",
        "dynahall.drift",
    }
    assert results.metrics["dynahall.accuracy"].n == 8


def test_the_demo_is_gated_on_all_four_tasks_with_real_windows(run_suites):
    Path("reliability.toml").write_text('[gates]\n"dynahall.existence.popular.accuracy" = { min = 0.7 }\n')
    outcome = run_suites("-k", "dynahall", "--limit=240", model=None)
    metrics = outcome.results["metrics"]
    assert (outcome.code, len(outcome.gates("pass"))) == (0, 10)
    assert " 10 passed" in outcome.output
    assert all(metrics[f"dynahall.{task}.window"]["value"] >= 3 for task in TASKS)


def test_a_decoding_without_a_window_cannot_pass_the_drift_gate(run_suites):
    Path("reliability.toml").write_text("[dynahall]\ndecoding = { steps = 1 }\n")
    outcome = run_suites("-k", "dynahall.drift", "--limit=16", model=None)
    assert (outcome.code, outcome.gates("fail")) == (1, {"dynahall.drift"})
    assert "no answer has a resolved tendency" in outcome.output


def test_sweep_covers_decodings_and_formats(command):
    outcome = command("sweep", "dynahall", "--limit=64", "--out=out")
    rows = {row["name"]: row["metrics"] for row in json.loads(Path("out/sweep.json").read_text())["rows"]}
    assert (outcome.code, list(rows)) == (
        0,
        ["as set", "half the steps", "left to right", "format=true_false", "format=lettered"],
    )
    windows = {name: row["dynahall.window"]["value"] for name, row in rows.items()}
    assert windows["left to right"] is None
    assert windows["half the steps"] < windows["as set"]
    assert all(windows[name] and rows[name]["dynahall.accuracy"]["value"] > 0.8 for name in list(rows)[-2:])
    assert "Stage-wise false positives" in Path("out/sweep.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["dynahall", "--vary=format=maybe"], "dynahall.format"),
        (["--vary=format=lettered"], "unknown key 'format'"),
    ],
)
def test_sweep_refuses_a_format_that_cannot_apply(command, arguments, message):
    outcome = command("sweep", *arguments)
    assert outcome.code == 2
    assert message in outcome.output

"""Whole runs of adapters that declare block diffusion."""

import json
from pathlib import Path

import pytest

from reliability_suite import Decoding, Evaluator, load_model
from reliability_suite.errors import SettingsError
from reliability_suite.results import read_results
from tests.dimensions.conftest import measure
from tests.dimensions.scripted import failed
from tests.dynahall.leaning import world
from tests.dynahall.test_gates import SETTINGS, every_task
from tests.gating.adapters import Demo
from tests.support import SCENES

__all__ = ["measure"]

AUC = "commit_step.auc"
TRAJECTORY_GATES = {"dynahall.window_share", "dynahall.drift"}


def in_blocks(rows):
    adapter = world(rows)
    adapter.sees_later_blocks = False
    return adapter


class DemoInBlocks(Demo):
    decoding, sees_later_blocks = Decoding(block_length=8), False

    def logits(self, prompts, canvas):
        """The demo was trained on a whole canvas, so it gets masks in place of the later blocks."""
        whole = canvas.new_full((len(canvas), max(24, canvas.shape[1])), self.mask_id)
        whole[:, : canvas.shape[1]] = canvas
        return super().logits(prompts, whole)[:, : canvas.shape[1]]


MODEL = f"{__name__}:DemoInBlocks"


def test_a_sound_model_that_answers_at_once_passes_and_says_what_it_skipped(measure):
    results = measure(in_blocks(every_task("y", "n")), "dynahall", SETTINGS)
    assert results.verdict == "pass"
    assert {name for name, gate in results.gates.items() if gate.status == "skipped"} == TRAJECTORY_GATES
    assert "24 of 24 answers were written at the first step" in Path("out/summary.md").read_text()


def test_silence_in_blocks_fails_every_gate(measure):
    results = measure(in_blocks(every_task("?", "?")), "dynahall", SETTINGS)
    assert failed(results) == {name for name in results.gates if name.startswith("dynahall.")}


@pytest.mark.slow
def test_a_baseline_with_few_windows_excuses_no_drift(measure):
    rows = every_task("y", "n") * 8
    few = [row | {"path": "yn"} if number == 0 else row for number, row in enumerate(rows)]
    few[2:18:2] = [row | {"path": "yy"} for row in few[2:18:2]]
    before = measure(in_blocks(few), "dynahall", SETTINGS, out="before")
    assert (before.metrics["dynahall.drift"].value, before.gates["dynahall.drift"].status) == (
        1 / 9,
        "skipped",
    )

    many = [
        row | {"path": "yn" if number < 12 else "yy"} if row["label"] == "yes" else row
        for number, row in enumerate(rows)
    ]
    gate = measure(in_blocks(many), "dynahall", SETTINGS, baseline="before").gates["dynahall.drift"]
    assert (gate.status, "only 9 could be seen" in gate.remark) == ("fail", True)


@pytest.mark.slow
def test_the_commit_step_is_reported_in_blocks_and_gated_only_by_the_user(project, run_suites, command):
    project(replace=('"commit_step.*" = "off"', '"pope.*" = "off"'))
    options = ("--set=chair.images=400", "-kchair or commit")
    outcome = run_suites(*options, "-rs", model=MODEL)
    results = read_results(Path("out"))
    assert outcome.gates("skipped") == {AUC}
    assert outcome.output.count("orders a block at a time") == 2
    assert f"its value is {results.metrics[AUC].value:.3f}" in outcome.output
    assert "step within each block of 8" in Path("out/report.html").read_text()
    assert AUC not in command("pin", "out").output.partition("Incomplete")[0]

    Path("strict.toml").write_text(f'[gates]\n"{AUC}" = {{ min = 0.999 }}')
    assert AUC in command(
        "report", "reliability-baseline.json", "--suite-config=strict.toml", "--out=out"
    ).gates("fail")


@pytest.mark.slow
def test_a_complete_run_in_blocks_needs_a_limit_or_off_and_learns_that_before_decoding(project):
    project(replace=('"commit_step.*" = "off"', '"pope.*" = "off"'))
    options = {"require_complete": True, "overrides": {"chair.images": 20}}
    with pytest.raises(SettingsError, match=r"commit_step\.auc is skipped, as its default limit is for"):
        Evaluator(**options).run(DemoInBlocks(), out="out")
    options["overrides"][f"gates.{AUC}"] = "off"
    assert Evaluator(**options).run(DemoInBlocks(), out="out").complete


@pytest.mark.slow
@pytest.mark.parametrize(("per_block", "steps"), [(8, [24, 12, 24]), (3, [9, 3, 24]), (16, [48, 12, 24])])
def test_a_sweep_halves_the_steps_of_each_block(project, command, tiny, per_block, steps):
    project(replace=("length = 24", f"length = 20, steps_per_block = {per_block}"))
    outcome = command("sweep", f"--model={tiny('diffusionvl')}", "--limit=2", "--out=out")
    assert outcome.code == 0, outcome.output
    assert [
        row["decoding"]["steps"] for row in json.loads(Path("out/sweep.json").read_text())["rows"]
    ] == steps


@pytest.mark.slow
def test_a_sweep_shows_a_metric_that_some_rows_skip(project, command):
    demo_set = "--set=dynahall.tasks=['existence']", "--set=dynahall.size=20"
    outcome = command(
        "sweep", "dynahall", f"--model={MODEL}", *demo_set, "--vary=steps_per_block=1", "--out=out"
    )
    assert outcome.code == 0, outcome.output
    usual, hurried = (
        line for line in outcome.output.splitlines() if line.startswith(("as set", "steps_per"))
    )
    assert ("skipped" in usual, hurried.count("skipped")) == (False, 7)


def test_an_adapter_takes_only_whole_blocks():
    with pytest.raises(SettingsError, match="block_length 8 does not divide length 20"):
        load_model(DemoInBlocks()).resolve(Decoding(length=20))


def test_trace_takes_the_steps_of_a_block(command):
    outcome = command("trace", SCENES[0], f"--model={MODEL}", "--length=8", "--steps-per-block=2")
    assert (outcome.code, "length=8 steps=2" in outcome.output, "Block" in outcome.output) == (0, True, True)

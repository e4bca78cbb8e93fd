"""A checkpoint that is replaced during the run."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from reliability_suite.common import demo
from tests.interruptions.conftest import BEFORE_THE_THIRD_BATCH, PYTEST
from tests.support import always_reply

CHANGED = "changed during the run"


@pytest.fixture(autouse=True)
def _two_checkpoints():
    for name in ("checkpoint-1", "checkpoint-2"):
        shutil.copytree(demo.CHECKPOINT, name)
    always_reply(Path("checkpoint-2"), "Yes")
    Path("latest").symlink_to("checkpoint-1")


def in_place():
    shutil.copyfile("checkpoint-2/model.safetensors", "checkpoint-1/model.safetensors")


def by_rename():
    Path("checkpoint-1").rename("old")
    Path("checkpoint-2").rename("checkpoint-1")


def by_link():
    Path("latest").unlink()
    Path("latest").symlink_to("checkpoint-2")


def by_removal():
    shutil.rmtree("checkpoint-1")


@pytest.mark.slow
@pytest.mark.parametrize("replace", [in_place, by_rename, by_link, by_removal])
@pytest.mark.parametrize(
    ("stage", "finished"),
    [("hashing", 0), ("loading", 0), ("decoding", BEFORE_THE_THIRD_BATCH), ("scoring", 16)],
)
def test_it_stops_the_run_and_only_the_first_models_traces_are_kept(chair, at, stage, finished, replace):
    at(stage, replace)
    chair(model="latest").assert_error(CHANGED)
    again = chair()
    assert (again.code, again.results["counts"]["reused"]) == (0, finished)
    assert "Yes" not in {item["reply"] for item in again.results["sections"]["chair"]["items"]}


def test_a_settings_file_that_comes_too_late_to_be_hashed_stops_the_run(chair, at):
    at("hashing", lambda: Path("latest/chat_template.jinja").write_text("{{ messages }}"))
    chair(model="latest").assert_error(f"chat_template.jinja {CHANGED}")


def test_a_trainers_own_records_may_change(chair, at):
    at("decoding", lambda: Path("latest/eval_results.json").write_text("{}"))
    assert chair(model="latest").code == 0


def test_one_that_is_replaced_before_it_is_opened_is_gated_under_its_own_step(chair, at):
    at("planning", by_link)
    outcome = chair(model="latest")
    assert (outcome.code, outcome.results["step"]) == (1, 2)


@pytest.mark.slow
def test_a_worker_that_starts_later_cannot_gate_another_model(chair, paused):
    run = paused("decoding", *PYTEST, "--model=latest", "-n1")
    by_link()
    (worker,) = Path().glob("*.paused")
    os.kill(int(worker.stem), signal.SIGKILL)
    run.resumed().assert_error("two workers found different models")

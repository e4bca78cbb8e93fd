"""Two runs at once."""

import json
from pathlib import Path

import pytest

from tests.interruptions.conftest import BEFORE_THE_THIRD_BATCH, MODEL, PYTEST, stored
from tests.support import always_reply

pytestmark = pytest.mark.slow


def replies(results):
    return [item["reply"] for item in results["sections"]["chair"]["items"]]


def test_two_runs_of_one_model_decode_nothing_twice(chair, paused, monkeypatch):
    first = paused("decoding", *PYTEST, MODEL)
    with monkeypatch.context() as patch:  # the second waits for the images that the first holds
        patch.setattr("time.sleep", lambda seconds: Path("go").touch())
        assert chair("--out=second").code == 0
    second, first = json.loads(Path("second/results.json").read_text()), first.outcome()
    assert (first.code, replies(first.results), stored()) == (0, replies(second), 16)
    assert (first.results["counts"]["generated"], second["counts"]["generated"]) == (16, 0)


def test_a_run_is_safe_from_another_model_from_its_own_out_and_from_pruning(
    chair, paused, command, checkpoint
):
    always_reply(checkpoint, "Yes")
    first = paused("decoding", *PYTEST, MODEL)

    intruder = chair(model=checkpoint)
    assert (intruder.code, "another run is writing its results to out" in intruder.output) == (4, True)
    assert intruder.results["error"] == "the run did not finish"

    assert chair("--out=second", model=checkpoint).code == 1
    assert set(replies(json.loads(Path("second/results.json").read_text()))) == {"Yes"}

    pruning = command("store", "prune", "--keep=0", "--yes").output
    assert ("which is in use" in pruning, "Removed 1 entry" in pruning) == (True, True)
    assert stored() == BEFORE_THE_THIRD_BATCH

    outcome = first.resumed()
    assert (outcome.code, "Yes" in replies(outcome.results), stored()) == (0, False, 16)

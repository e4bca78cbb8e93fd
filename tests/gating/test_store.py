import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from reliability_suite import Decoding, demo
from reliability_suite.data.images import ImageFile
from reliability_suite.errors import ModelError, StorageError
from reliability_suite.models import Model, ModelOptions, Request, open_model
from reliability_suite.results import Counts
from reliability_suite.runs.generation import generation, obtain
from reliability_suite.runs.store import Ledger, TraceStore
from tests.support import REPOSITORY, SCENES, edit_weights, randomise

PYTEST = [sys.executable, "-m", "pytest", str(REPOSITORY / "suites"), "-pno:cacheprovider", "--out=out"]
# Dies, as if killed from outside, on being asked for a third batch.
FUSE = """
import os, signal
from reliability_suite.models.families.dream_vl import DreamVL
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
decode, calls = DreamVL._decode, []
def fused(*arguments):
    calls.append(1)
    if len(calls) == 3:
        os.kill(os.getpid(), int(os.environ["FUSE_SIGNAL"]))
    return decode(*arguments)
DreamVL._decode = fused
"""


def opened(folder=demo.CHECKPOINT):
    return open_model(str(folder), ModelOptions(batch_size=2))


def requests_for(model, count=4):
    decoding = model.resolve(Decoding(length=8))
    return [
        Request(ImageFile.checked(scene), "Is there a star in the image?", decoding)
        for scene in SCENES[:count]
    ]


def generated(model, requests):
    counts = Counts()
    obtain(model, requests, Path("store"), counts)
    return counts.generated


def test_stored_traces_are_the_decoded_ones_and_need_no_weights():
    first, second = opened(), opened()
    requests = [replace(request, watch=(1, 2)) for request in requests_for(first)]
    assert obtain(first, requests, Path("store"), Counts()) == obtain(
        second, requests, Path("store"), Counts()
    )
    assert not hasattr(second, "network")


def test_any_change_to_a_request_makes_a_new_one_but_a_new_file_name_does_not():
    model = opened()
    (request,) = requests_for(model, 1)
    assert generated(model, [request]) == 1
    assert (
        generated(model, [replace(request, image=ImageFile.checked(Path(shutil.copy(SCENES[0], "x"))))]) == 0
    )
    changes = [
        {"prompt": "Hello"},
        {"watch": (3,)},
        {"answers": ("Yes",)},
        {"image": ImageFile.checked(SCENES[1])},
    ]
    for field in ({"steps": 4}, {"seed": 1}, {"top_k": None}, {"order": "margin"}):
        changes.append({"decoding": model.resolve(Decoding(length=8, **field))})
    assert [generated(model, [replace(request, **change)]) for change in changes] == [1] * 8


def test_a_torn_record_alone_is_decoded_again():
    model = opened()
    generated(model, requests_for(model))
    (log,) = Path("store").rglob("*.jsonl")
    log.write_bytes(log.read_bytes()[:-20])
    assert [generated(model, requests_for(model)) for _ in range(2)] == [1, 0]


def test_a_checkpoint_rewritten_during_the_run_stores_nothing(checkpoint):
    model = opened(checkpoint)
    assert model.load().fingerprint
    edit_weights(checkpoint, randomise)
    with pytest.raises(ModelError, match="changed during the run"):
        generated(model, requests_for(model))
    assert not list(Path("store").rglob("*.jsonl"))


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_leaves_no_pass_and_loses_only_its_batch(project, run_suites, sent):
    project(replace=("batch_size = 16", "batch_size = 4"))
    assert run_suites("-k", "random").code == 0
    Path("fuse.py").write_text(FUSE)
    command = [*PYTEST, f"--model={demo.CHECKPOINT}", "-k", "chair", "-p", "fuse"]
    died = subprocess.run(command, env=os.environ | {"FUSE_SIGNAL": str(sent.value)}, capture_output=True)
    assert died.returncode == (2 if sent == signal.SIGINT else -sent)
    assert json.loads(Path("out/results.json").read_text())["verdict"] == "error"
    counts = run_suites("-k", "chair").results["counts"]
    assert (counts["reused"], counts["generated"]) == (3 + 4, 9)  # the first replies, and one whole batch


def test_a_record_is_read_once_its_line_is_whole():
    model = opened()
    requests = requests_for(model, 1)
    generated(model, requests)
    (log,) = Path("store").rglob("*.jsonl")
    whole = log.read_bytes()
    log.write_bytes(whole[:50])
    ledger = Ledger(TraceStore(Path("store"), model), requests, Counts())
    assert ledger.refresh() == []
    log.write_bytes(whole)
    assert [ledger.refresh(), ledger.refresh()] == [requests, []]


def test_a_store_that_is_emptied_during_the_run_is_one_clear_error():
    model = opened()
    with generation(model, requests_for(model), Path("store"), Counts()) as work:
        work.decode()
        shutil.rmtree("store")
        with pytest.raises(StorageError, match="removed from the store"):
            work.traces()


def test_a_rerun_states_its_price_and_loads_no_weights(project, run_suites, monkeypatch):
    assert "16 requests: 0 stored, 16 to decode" in run_suites("-kchair").output
    monkeypatch.setattr(Model, "load", lambda model: pytest.fail("the model was loaded"))
    again = run_suites("-kchair")
    assert (again.code, "16 requests: 16 stored, 0 to decode" in again.output) == (0, True)

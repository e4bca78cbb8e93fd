import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from reliability_suite import Decoding
from reliability_suite.common import demo
from reliability_suite.data.images import ImageFile
from reliability_suite.errors import StorageError
from reliability_suite.models import ModelOptions, Request, open_model
from reliability_suite.models.local import LocalModel
from reliability_suite.results import Counts
from reliability_suite.runs.generation import generation, get_traces
from reliability_suite.runs.trace_store import TraceIndex, TraceStore
from tests.support import SCENES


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
    get_traces(model, requests, Path("store"), counts)
    return counts.generated


def test_stored_traces_are_the_decoded_ones_and_need_no_weights():
    first, second = opened(), opened()
    requests = [replace(request, watch=(1, 2)) for request in requests_for(first)]
    assert get_traces(first, requests, Path("store"), Counts()) == get_traces(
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


def test_a_record_is_read_once_its_line_is_whole():
    model = opened()
    requests = requests_for(model, 1)
    generated(model, requests)
    (log,) = Path("store").rglob("*.jsonl")
    whole = log.read_bytes()
    log.write_bytes(whole[:50])
    index = TraceIndex(TraceStore(Path("store"), model), requests, Counts())
    assert index.refresh() == []
    log.write_bytes(whole)
    assert [index.refresh(), index.refresh()] == [requests, []]


def test_a_store_that_is_emptied_during_the_run_is_one_clear_error():
    model = opened()
    with generation(model, requests_for(model), Path("store"), Counts()) as work:
        work.decode()
        shutil.rmtree("store")
        with pytest.raises(StorageError, match="removed from the store"):
            work.traces()


def test_a_rerun_states_its_price_and_loads_no_weights(project, run_suites, monkeypatch):
    assert "16 requests: 0 stored, 16 to decode" in run_suites("-kchair").output
    monkeypatch.setattr(LocalModel, "load", lambda model: pytest.fail("the model was loaded"))
    again = run_suites("-kchair")
    assert (again.code, "16 requests: 16 stored, 0 to decode" in again.output) == (0, True)


def test_a_study_hides_the_secrets_in_its_command(project, command):
    token = "hf_" + "a" * 34
    assert (
        command("sweep", f"--model={demo.CHECKPOINT}", "--limit=2", "--vary=steps=12", f"--out={token}").code
        == 0
    )
    assert json.loads(Path(token, "sweep.json").read_text())["command"].endswith("--out=[hidden]")

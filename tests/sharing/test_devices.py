"""Which GPU each process takes. The GPUs are mocks, so no weights are loaded."""

import gc
from pathlib import Path

import pytest
import torch

from reliability_suite.common import demo
from reliability_suite.config import Options, load_settings
from reliability_suite.errors import ReliabilityError, SettingsError
from reliability_suite.plugin.worker import KEY, Worker
from reliability_suite.results import Evidence
from reliability_suite.runs.evaluator import Evaluator
from reliability_suite.runs.run import Run


@pytest.fixture
def current(monkeypatch):
    """Two GPUs. Gives those that were made current."""
    chosen = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", chosen.append)
    return chosen


def worker(name, count=3, **options):
    run = Run(Evaluator(load_settings(Options(**options))[0]))
    return Worker(run, {"workerid": name, "workercount": count, "testrunuid": "run", KEY: str(Path.cwd())})


def device_of(process):
    return process.named_model().options.device


def test_workers_take_free_gpus_and_a_replacement_takes_the_one_that_is_freed(current):
    first, second, spare = worker("gw2"), worker("gw0"), worker("gw1")
    assert [device_of(first), device_of(second), device_of(first)] == ["cuda:0", "cuda:1", "cuda:0"]
    with pytest.raises(SettingsError, match="has no GPU; use -n 2"):
        spare.named_model()
    del first
    gc.collect()
    assert (device_of(worker("gw3")), current) == ("cuda:0", [0, 1, 0])


def test_a_named_device_is_kept(current):
    holder = worker("gw0", device="cuda:1")
    assert device_of(holder) == "cuda:1"
    with pytest.raises(SettingsError, match="use -n 1"):
        worker("gw1", device="cuda:1").named_model()
    assert device_of(worker("gw2", count=1, device="cpu")) == "cpu"
    assert device_of(worker("gw3", count=1)) == "cuda"  # alone, it may spread over both
    with pytest.raises(SettingsError, match="torch sees 2 GPUs"):
        worker("gw4", device="cuda:2").named_model()


@pytest.mark.parametrize("note", ["evidence", "error"])
def test_a_worker_without_a_gpu_builds_no_model_and_ends_as_the_others_do(current, monkeypatch, note):
    holder, spare = worker("gw0", device="cuda:0"), worker("gw1", device="cuda:0")
    holder.named_model()
    text = Evidence(subject="theirs").model_dump_json()
    monkeypatch.setattr("time.sleep", lambda seconds: Path(note).write_text(text))
    if note == "error":
        with pytest.raises(ReliabilityError, match="theirs"):
            spare.measure(lambda: pytest.fail("it built a model"))
    else:
        spare.measure(lambda: pytest.fail("it built a model"))
        assert spare._run.evidence.subject == "theirs"


def test_a_launched_process_takes_its_local_ranks_gpu(current, project, command, monkeypatch):
    def generated(run, model, group):
        raise SettingsError(f"decoding on {model.options.device}")

    monkeypatch.setattr(Run, "generated", generated)
    for name, value in {"WORLD_SIZE": "6", "LOCAL_WORLD_SIZE": "3", "RANK": "4", "LOCAL_RANK": "1"}.items():
        monkeypatch.setenv(name, value)
    assert "decoding on cuda:1" in command("generate", f"--model={demo.CHECKPOINT}").output
    monkeypatch.setenv("LOCAL_RANK", "2")
    spare = command("generate", f"--model={demo.CHECKPOINT}")
    assert (spare.code, "no GPU is left" in spare.output, current) == (0, True, [1])

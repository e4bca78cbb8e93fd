"""One process, xdist's workers and launched processes give one result, even if one of them is killed."""

import json
import os
import shutil
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import torch

from reliability_suite.common import demo
from tests.gating.conftest import Outcome
from tests.gating.test_adapters import suites_with
from tests.support import REPOSITORY, always_reply, needs_gpu, needs_two_gpus
from tests.tracking.answering import write_data

pytestmark = pytest.mark.slow

WATCHED = "tests.sharing.watched"


def python(*arguments, decoders=2, kill=False):
    environment = {
        "DECODERS": str(decoders),
        "KILL": "1" if kill else "",
        "PYTHONPATH": os.pathsep.join([str(REPOSITORY), *filter(None, [os.environ.get("PYTHONPATH")])]),
        "CUDA_STANDIN": "1" if "standin" in sys.modules and torch.cuda.is_available() else "",
    }
    done = subprocess.run(
        [sys.executable, "-m", *map(str, arguments)],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return Outcome(done.returncode, done.stdout)


def xdist(*arguments, suites=REPOSITORY / "suites", model=demo.CHECKPOINT, **watch):
    plugins = "-preliability_suite.plugin", f"-p{WATCHED}", "-pno:cacheprovider"
    return python("pytest", suites, *plugins, "--out=out", f"--model={model}", "-n2", *arguments, **watch)


def accelerate(*arguments, **watch):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    # Without --multi_gpu, accelerate starts one process. It does not mind that there is no GPU.
    launch = "--multi_gpu", "--num_processes=2", "--max_restarts=1", f"--main_process_port={port}"
    generate = WATCHED, "generate", f"--model={demo.CHECKPOINT}"
    return python("accelerate.commands.launch", *launch, "--module", *generate, *arguments, **watch)


def decoders():
    return len(list(Path().glob("*.decoded")))


def decoded():
    return Counter(key for log in Path().glob("*.decoded") for key in log.read_text().split())


def decoded_twice():
    return {key for key, times in decoded().items() if times > 1}


def lost():
    return set(Path("lost").read_text().split())


def stored():
    return [line for log in Path("reports").rglob("*.jsonl") for line in log.read_text().splitlines()]


def findings(results):
    """The order of the worst examples rests on confidences, whose rounding depends on the batch."""
    values = {name: (metric["value"], metric["n"]) for name, metric in results["metrics"].items()}
    return results["verdict"], results["complete"], results["gates"], values


@pytest.fixture
def alone(project, run_suites):
    project('"chair.recall" = { max = 0.1 }')
    return lambda *arguments, **model: run_suites("--store=other", *arguments, **model).results


def test_xdist_workers_share_the_work_even_for_one_test(alone):
    expected, shared = alone("-k", "chair.recall"), xdist("-k", "chair.recall")
    assert (shared.code, findings(shared.results)) == (1, findings(expected)), shared.output
    assert shared.results["counts"] | {"seconds": 0} == expected["counts"] | {"seconds": 0}
    assert (decoders(), decoded_twice()) == (2, set())
    for once in ("16 requests: 0 stored, 16 to decode", "First replies", "Decoding 100%", "FAIL (demo"):
        assert shared.output.count(once) == 1, shared.output


def test_a_killed_xdist_worker_costs_one_batch_and_fails_no_test(alone):
    expected, shared = alone(), xdist(kill=True)
    assert (shared.code, findings(shared.results)) == (1, findings(expected)), shared.output
    for count in ("requests", "generated", "reused"):
        assert shared.results["counts"][count] == expected["counts"][count]
    assert decoded_twice() == lost()
    assert "1 failed, 12 passed" in shared.output


def test_a_model_without_a_fingerprint_is_decoded_by_one_worker_and_never_mixed(alone, checkpoint):
    suites = suites_with("def model():\n    return own.Demo()")
    expected = alone("-kchair")
    shared = xdist("-kchair", **suites, model=checkpoint, decoders=1, kill=True)
    assert (shared.code, findings(shared.results)) == (1, findings(expected)), shared.output
    assert (shared.results["counts"]["generated"], shared.results["other_failures"]) == (16, 0)
    assert "has no fingerprint, so one worker decodes it" in shared.output
    # The worker that took over started afresh.
    assert (decoders(), max(len(log.read_text().split()) for log in Path().glob("*.decoded"))) == (2, 16)


TRAINING = """
import pytest
from tests.dimensions.scripted import Scripted

replies = ["Yes"]

@pytest.fixture(scope="session")
def trained():
    replies.append("zzz")

@pytest.fixture(scope="session")
def model():
    reply = replies[-1]
    return Scripted(lambda *_: reply)

@pytest.mark.gates("pope.random.invalid_rate")
"""


@pytest.mark.parametrize(
    "test",
    [
        "def test_it(trained, gate): gate.check()",
        "@pytest.mark.usefixtures('trained')\ndef test_it(gate): gate.check()",
        "class TestIt:\n  @staticmethod\n  def test_it(trained, gate): gate.check()",
    ],
    ids=["argument", "mark", "static"],
)
def test_xdist_measures_the_model_that_the_tests_own_fixtures_leave(checkpoint, test):
    write_data()
    Path("test_trained.py").write_text(TRAINING + test)
    shared = xdist(suites="test_trained.py", model=checkpoint, decoders=1)
    assert (shared.code, shared.results["metrics"]["pope.random.invalid_rate"]["value"]) == (1, 1), (
        shared.output
    )


def test_xdist_workers_stop_early_where_one_process_does(alone, checkpoint):
    always_reply(checkpoint, "Yes")
    expected, shared = alone("-x", model=checkpoint), xdist("-x", model=checkpoint, decoders=1)
    assert (shared.code, findings(shared.results)) == (1, findings(expected)), shared.output
    assert shared.results["stopped"] == expected["stopped"] != []
    assert len(stored()) == expected["counts"]["generated"] < expected["counts"]["requests"]


def test_xdist_workers_give_one_message_for_bad_data(project):
    shutil.rmtree("data/pope")
    xdist().assert_error("coco_pope_random.json is missing")


@pytest.mark.parametrize("kill", [False, True])
def test_pytest_gates_what_accelerates_processes_generated(alone, run_suites, kill):
    expected, launched = alone(), accelerate(kill=kill)
    assert (launched.code, decoders() >= 2) == (0, True), launched.output
    assert len(stored()) == expected["counts"]["generated"]
    if kill:  # the launcher ends the other process too, and starts both again
        assert lost() <= decoded_twice()
        assert len(decoded_twice()) <= 2 * 16
    else:
        assert (decoded_twice(), launched.output.count("to decode")) == (set(), 1)
    gated = run_suites().results
    assert (findings(gated), gated["counts"]["generated"]) == (findings(expected), 0)


@needs_two_gpus
@pytest.mark.parametrize("start", [xdist, accelerate])
def test_two_gpus_give_one_processs_result(alone, run_suites, start):
    expected = alone("--dtype=float32")
    start("--dtype=float32")
    assert (decoders(), decoded_twice()) == (2, set())
    gated = run_suites("--dtype=float32").results
    assert (findings(gated), gated["counts"]["generated"]) == (findings(expected), 0)


@needs_gpu
def test_two_workers_never_decode_on_one_gpu(project):
    assert xdist("--device=cuda:0", decoders=1).code == 0
    assert (decoders(), json.loads(Path("out/results.json").read_text())["model"]["device"]) == (1, "cuda:0")

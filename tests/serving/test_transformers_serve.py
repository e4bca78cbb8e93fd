"""A real server, `transformers serve`, against the same checkpoint run locally."""

import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from reliability_suite import Evaluator, load_model
from reliability_suite.errors import ModelError


@pytest.fixture
def served(llava):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    program = [Path(sys.executable).with_name("transformers"), "serve", llava]
    options = ["--host=127.0.0.1", f"--port={port}", "--device=cpu", "--dtype=float32"]
    with Path("server.log").open("w") as log, subprocess.Popen([*program, *options], stderr=log) as server:
        try:
            yield wait_for(f"http://127.0.0.1:{port}/v1", server)
        finally:
            server.terminate()


def wait_for(url, server):
    deadline = time.monotonic() + 240
    while server.poll() is None and time.monotonic() < deadline:
        try:
            # The server would apply the checkpoint's repetition penalty, which a local run never does.
            return load_model(url, extra_body={"frequency_penalty": 0})
        except ModelError:
            time.sleep(0.5)
    pytest.fail(Path("server.log").read_text())


@pytest.mark.slow
def test_replies_and_metrics_are_those_of_the_local_model(project, llava, served):
    evaluator = Evaluator(limit=8, quiet=True)
    local, remote = (evaluator.run(model) for model in (llava, served))

    def replies(results):
        return [item.reply for section in results.sections.values() for item in section.items]

    assert replies(remote) == replies(local)
    assert len(set(replies(remote))) > 4  # so the pixels and the prompts matter
    assert {name: metric.value for name, metric in remote.metrics.items()} == {
        name: metric.value for name, metric in local.metrics.items()
    }

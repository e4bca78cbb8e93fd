"""One fetch, and then every suite on another machine that has no network."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from reliability_suite.common import demo
from tests.fetching.published import DIMENSIONS
from tests.support import REPOSITORY

pytestmark = pytest.mark.slow

WITH_THE_DEMOS_CHECKSUMS = "from tests.fetching.published import pin_demo; pin_demo()"
WITHOUT_A_NETWORK = """
import socket, sys
def refuse(event, details):
    if event == "socket.getaddrinfo" or (event == "socket.connect" and details[0].family != socket.AF_UNIX):
        raise OSError("there is no network")
sys.addaudithook(refuse)
"""


def command_line(prelude, *arguments, folder=".", **variables):
    result = subprocess.run(
        [sys.executable, "-c", f"{prelude}\nfrom reliability_suite.cli import main; main()", *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(REPOSITORY)} | variables,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def test_after_one_fetch_every_suite_runs_elsewhere_with_no_network(sources, server, tmp_path):
    sources()
    server.publish_model("lab/demo", demo.CHECKPOINT)
    options = ["--model=lab/demo", "--data=data"]
    said = command_line(WITH_THE_DEMOS_CHECKSUMS, "data", "fetch", *options, "--yes")

    node = tmp_path / "the node"
    for folder in map(Path, (re.findall(r"(?m)^  (/.*)", said.partition("copy these")[2]))):
        shutil.copytree(folder, node / folder.relative_to(tmp_path), symlinks=True)
    shutil.move("reliability.toml", node)
    shutil.rmtree("data")
    shutil.rmtree("hf")
    server.asked.clear()

    said = command_line(
        WITHOUT_A_NETWORK, "run", *options, "--out=out", folder=node, HF_HOME=str(node / "hf")
    )
    assert "Using the cached lab/demo" in said
    results = json.loads((node / "out/results.json").read_text())
    assert (results["verdict"], results["complete"], server.asked) == ("pass", True, [])
    passed = {name.partition(".")[0] for name, gate in results["gates"].items() if gate["status"] == "pass"}
    assert passed == {*DIMENSIONS}
    assert results["counts"]["generated"] > 0

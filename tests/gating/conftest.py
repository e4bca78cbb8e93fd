import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from reliability_suite.cli import main
from reliability_suite.common import demo
from tests.support import DEMO_DATA, REPOSITORY, read_rows, write_rows

SMALL_CONFIG = """
[data]
coco = "data/coco"
pope = "data/pope"
[pope]
prompt = "{question}"
[chair]
images = 16
decoding = { length = 24 }
objects = "objects.txt"
[model]
batch_size = 16
[gates]
"language.*" = "off"
"commit_step.*" = "off"
"demographics.*" = "off"
"length_bias.*" = "off"
"dynahall.*" = "off"
"""


@dataclass
class Outcome:
    code: int
    output: str

    @property
    def results(self):
        return json.loads(Path("out/results.json").read_text())

    def gates(self, status):
        return {name for name, gate in self.results["gates"].items() if gate["status"] == status}

    def assert_error(self, message, code=2):
        assert (self.code, self.results["verdict"], self.results["complete"]) == (code, "error", False)
        assert self.output.count(message) == 1, self.output
        assert message in self.results["error"]
        assert "Traceback" not in self.output
        assert ".py:" not in self.output


@pytest.fixture
def project(tmp_path):
    """The working folder, with a config and a small copy of the demo's data. Gives a way to add gates."""
    shutil.copytree(DEMO_DATA, "data", ignore=shutil.ignore_patterns("fairface", "mcqa"))
    for path in Path("data/pope").iterdir():
        write_rows(path, read_rows(path)[:48])
    categories = json.loads(Path("data/coco/annotations/instances_val2014.json").read_text())["categories"]
    Path("objects.txt").write_text("\n".join(category["name"] for category in categories))
    config = tmp_path / "reliability.toml"
    config.write_text(SMALL_CONFIG)
    return lambda gates="", replace=("", ""): config.write_text(SMALL_CONFIG.replace(*replace) + gates)


@pytest.fixture
def command(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["reliability-suite", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code, "".join(capsys.readouterr()))

    return run


@pytest.fixture
def run_suites(capsys):
    def run(*arguments, model=demo.CHECKPOINT, suites=REPOSITORY / "suites"):
        named = [] if model is None else [f"--model={model}"]
        code = pytest.main(
            [str(suites), "--out=out", "--capture=sys", "-pno:cacheprovider", *named, *arguments]
        )
        return Outcome(code, "".join(capsys.readouterr()))

    return run

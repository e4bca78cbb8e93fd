"""The workflow that `init --github` writes. Its steps are run here, as GitHub would run them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from reliability_suite.scaffold import files
from tests.support import always_reply

WORKFLOW = Path(".github/workflows/reliability.yml")


def program(name):
    if not (found := shutil.which(name)) and not os.environ.get("CI"):
        pytest.skip(f"{name} is not installed")
    return found


def step(name):
    (found,) = (
        one
        for one in yaml.safe_load(WORKFLOW.read_text())["jobs"]["gate"]["steps"]
        if one.get("name") == name
    )
    return found


def installed_from(monkeypatch, origin):
    package = SimpleNamespace(read_text=lambda name: json.dumps(origin))
    monkeypatch.setattr(files, "distribution", lambda name: package)


@pytest.mark.parametrize(
    ("url", "default"),
    [
        ("https://example.org/team/suite.git", " || 'git+https://example.org/team/suite.git@abc123'"),
        ("https://user:secret@example.org/suite.git", " || 'git+https://example.org/suite.git@abc123'"),
        ("ssh://git@example.org/suite.git", " || 'git+ssh://git@example.org/suite.git@abc123'"),
        ("file:///home/suite", ""),
        ("https://example.org/it's", ""),
    ],
)
def test_it_pins_the_installed_commit_and_passes_actionlint(command, monkeypatch, url, default):
    installed_from(monkeypatch, {"url": url, "vcs_info": {"commit_id": "abc123"}})
    command("init", "--github")
    assert step("Install")["env"]["SOURCE"] == f"${{{{ vars.RELIABILITY_SOURCE{default} }}}}"
    linted = subprocess.run([program("actionlint"), WORKFLOW], capture_output=True, text=True)
    assert linted.returncode == 0, linted.stdout


@pytest.mark.slow
def test_the_gate_step_needs_the_pinned_baseline_and_never_moves_it(project, command, checkpoint, tmp_path):
    project('"pope.*" = "off"', replace=("images = 16", "images = 20"))  # a release run has to be complete
    command("init", "--github")

    def gate(**inputs):
        environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "RUNNER_TEMP": str(tmp_path / "temp"),
            "RUNNER_TOOL_CACHE": str(tmp_path / "cache"),
            "MODEL": str(checkpoint),
            "PROFILE": "release",
            "WITHOUT_BASELINE": "false",
        }
        done = subprocess.run(
            ["bash", "-ec", step("Gate")["run"]], env=environment | inputs, capture_output=True
        )
        return done.returncode, Path("temp/report/summary.md").read_text()

    for inputs, cause in (({}, "reliability-baseline.json"), ({"MODEL": ""}, "--model is empty")):
        code, summary = gate(**inputs)
        assert code == 4
        assert cause in summary
    assert gate(WITHOUT_BASELINE="true")[0] == 0
    command("pin", "temp/report")
    pinned = Path("reliability-baseline.json").read_bytes()
    always_reply(checkpoint, "Yes")
    code, summary = gate()
    assert code == 1
    assert "Baseline" in summary
    assert Path("reliability-baseline.json").read_bytes() == pinned


def test_the_summary_goes_to_the_job_and_to_open_pull_requests(command):
    command("init", "--github")
    Path("report").mkdir()
    Path("report/summary.md").write_text(summary := "## FAIL `${process.exit(1)}`")
    mocks = """
        const say = (...words) => console.log(JSON.stringify(words));
        const core = { summary: { addRaw: (text) => ({ write: () => say("job", text) }) } };
        const context = { repo: { owner: "o", repo: "r" }, sha: "abc" };
        const pulls = [{ number: 1, state: "closed" }, { number: 2, state: "open" }];
        const github = { rest: {
            repos: { listPullRequestsAssociatedWithCommit: () => ({ data: pulls }) },
            issues: { createComment: (one) => say(one.issue_number, one.body) },
        } };
    """
    script = f"{mocks}; (async () => {{ {step('Post the summary')['with']['script']} }})()"
    said = subprocess.check_output([program("node"), "-e", script], env=os.environ | {"RUNNER_TEMP": "."})
    assert list(map(json.loads, said.splitlines())) == [["job", summary], [2, summary]]

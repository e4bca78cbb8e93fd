"""A part that fails, hangs or does nothing fails the check, is named, and costs no other part."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from benchmarks.gpu_check import __main__ as check
from benchmarks.gpu_check import runner
from tests.support import REPOSITORY

PARTS = """
import os, signal, subprocess, sys, time
from pathlib import Path
from benchmarks.gpu_check.job import CheckFailedError

def passes(job):
    job.record(offline=os.environ["HF_HUB_OFFLINE"], standin="standin" in sys.modules)
    return "all is well"

def finds_a_fault(job):
    job.record(before=1)
    raise CheckFailedError("the codes differ")

def raises(job):
    job.record(before=1)
    raise MemoryError("no room")

def is_killed(job):
    job.record(before=1)
    os.kill(os.getpid(), signal.SIGKILL)

def leaves_early(job):
    job.record(before=1)
    sys.exit(0)

def measures_nothing(job):
    return "all is well"

def hangs(job):
    job.record(child=subprocess.Popen(["sleep", "60"]).pid)
    time.sleep(60)

def reads_the_results(job):
    job.record(seen=Path(os.environ["RESULTS"]).read_text())
    return "read"
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs the check with the named functions of PARTS in place of the real ones."""
    (tmp_path / "parts.py").write_text(PARTS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    def run(*options, machine="passes", limit=30, file="gpu-check.json", **parts):
        stages = [{"machine": (f"parts:{machine}", limit)}]
        stages += [{name: (f"parts:{function}", 30)} for name, function in parts.items()]
        monkeypatch.setattr(check, "STAGES", stages)
        code = check.main(["--out=out", *options])
        assert [path.name for path in Path("out").iterdir()] == [file]
        return code, json.loads(Path("out", file).read_text())

    return run


def has_ended(pid):
    for _ in range(50):
        try:
            if Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z":
                return True
        except (FileNotFoundError, ProcessLookupError):
            return True
        time.sleep(0.1)
    return False


def test_the_limits_leave_room_within_ten_minutes():
    assert check.total_limit() + len(check.STAGES) * runner._KILL_SECONDS < 600


def test_it_passes_when_every_part_does(run, capsys):
    code, results = run(other="passes")
    assert (code, results["verdict"], results["problems"], results["rehearsal"]) == (0, "pass", [], False)
    assert results["parts"]["other"]["figures"] == {"offline": "1", "standin": False}
    assert "PASS: every part passed" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("function", "why", "figures"),
    [
        ("finds_a_fault", "the codes differ", {"before": 1}),
        ("raises", "MemoryError('no room')", {"before": 1}),
        ("is_killed", "signal 9", {"before": 1}),
        ("leaves_early", "exit code 0, and without a result", {"before": 1}),
        ("measures_nothing", "without a result", {}),
        ("is_missing", "AttributeError", {}),
    ],
)
def test_a_failed_part_is_named_and_the_next_still_runs(run, capsys, function, why, figures):
    code, results = run(broken=function, last="passes")
    assert (code, results["verdict"], results["problems"]) == (1, "fail", ["broken: failed"])
    assert why in results["parts"]["broken"]["summary"]
    assert results["parts"]["broken"]["figures"] == figures
    assert "FAIL: broken: failed" in capsys.readouterr().out


def test_a_hung_part_is_stopped_with_its_children_and_leaves_the_next_its_time(run):
    code, results = run(machine="hangs", limit=2, last="passes")
    assert (code, results["problems"]) == (1, ["machine: timed out"])
    assert results["parts"]["machine"]["seconds"] < 10
    assert has_ended(results["parts"]["machine"]["figures"]["child"])


def test_a_part_that_did_not_run_fails_the_check(run):
    code, results = run("--only", "first", first="passes", second="passes")
    assert (code, results["problems"]) == (1, ["second: not run"])
    code, results = run(machine="finds_a_fault", first="passes")
    assert (code, results["problems"]) == (1, ["machine: failed", "first: not run"])


def test_the_file_is_written_as_it_goes_and_replaces_an_earlier_pass(run, monkeypatch):
    run()
    monkeypatch.setenv("RESULTS", str(Path("out/gpu-check.json").resolve()))
    seen = json.loads(run(reader="reads_the_results")[1]["parts"]["reader"]["figures"]["seen"])
    assert (seen["verdict"], seen["parts"]["machine"]["status"]) == ("unfinished", "passed")


def test_a_rehearsal_says_so_and_fails_without_its_stand_in(run):
    Path("imitation").mkdir()
    code, results = run("--standin=imitation", file="gpu-rehearsal.json")
    assert (code, "standin" in results["parts"]["machine"]["summary"]) == (1, True)
    Path("imitation/standin.py").touch()
    code, results = run("--standin=imitation", file="gpu-rehearsal.json")
    assert (code, results["rehearsal"], results["parts"]["machine"]["figures"]["standin"]) == (0, True, True)
    assert "REHEARSAL" in results["notice"] and "timings mean nothing" in results["notice"]


@pytest.mark.slow
def test_without_a_cuda_device_make_fails(tmp_path):
    make = ["make", "-C", REPOSITORY, "gpu-check", f"PYTHON={sys.executable}", f"OUT={tmp_path}"]
    done = subprocess.run(make, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, capture_output=True)
    parts = json.loads(Path("gpu-check.json").read_text())["parts"]
    assert done.returncode != 0
    assert "finds no CUDA device" in parts.pop("machine")["summary"]
    assert {part["status"] for part in parts.values()} == {"not run"}

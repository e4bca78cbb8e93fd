"""Each part's own verdict: it must be able to fail."""

import json
import subprocess
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZipFile

import pytest
import torch
from torch.nn import functional

from benchmarks.gpu_check import cuda_tests, demo, full_size, wheels
from benchmarks.gpu_check.job import CheckFailedError, Job

PASSES = "def test_passes(): assert 1 + 1 == 2\n"
FAILS = "def test_fails(): assert 1 + 1 == 3\n"
SKIPS = "import pytest\ndef test_skips(): pytest.skip('{}')\n"


@pytest.fixture
def job():
    return Job("part", rehearsal=False, photographs=None)


def run_tests(job, source, *options):
    # A name of its own, or an earlier test's module would be taken from sys.modules.
    path = Path(f"test_{Path.cwd().name}.py")
    path.write_text(source)
    return cuda_tests.run_pytest(job, [str(path), "--import-mode=importlib", *options], ["one GPU"])


def test_only_an_excused_skip_passes(job):
    assert run_tests(job, PASSES + SKIPS.format("one GPU")) == "1 passed, 0 failed, 1 skipped"


@pytest.mark.parametrize(
    ("source", "message", "kind"),
    [
        (PASSES + FAILS, "1 passed, 1 failed", "failed"),
        (SKIPS.format("one GPU"), "0 passed, 0 failed, 1 skipped", "skipped"),
        (PASSES + SKIPS.format("no device"), "1 skipped: no device", "skipped"),
        (
            PASSES + "import pytest\n@pytest.mark.xfail\n" + FAILS,
            "1 skipped: it is expected to fail",
            "skipped",
        ),
        ("import a_missing_package\n", "0 passed, 1 failed", "failed"),
    ],
    ids=["failed", "all_skipped", "unexcused", "xfail", "not_collected"],
)
def test_a_failed_or_skipped_test_fails_the_part_and_is_named(job, source, message, kind):
    with pytest.raises(CheckFailedError, match=message):
        run_tests(job, source)
    (named,) = json.loads(job.progress.read_text())["figures"][kind]
    assert named.startswith(f"test_{Path.cwd().name}.py")


def test_a_test_that_only_mocks_a_gpu_does_not_count(job):
    with pytest.raises(CheckFailedError, match="0 passed"):
        run_tests(job, PASSES.replace("passes", "cuda_gpu"), f"-p{cuda_tests.__name__}")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"verdict": "fail", "reason": "a gate failed"}, "on cuda, with exit code 0: a gate failed"),
        ({"model": {"device": "cpu", "dtype": "bfloat16"}}, "not every reply"),
        ({"model": {"device": "cuda:0", "dtype": "float32"}}, "not every reply"),
        ({"counts": {"reused": 5}}, "not every reply"),
    ],
)
def test_the_demo_must_pass_and_be_decoded_on_the_gpu(job, monkeypatch, fault, message):
    monkeypatch.setattr(subprocess, "run", lambda _: SimpleNamespace(returncode=0))
    sound = {"verdict": "pass", "reason": "", "baseline": None, "counts": {"reused": 0}}
    for device, dtype, changes in (("cpu", "float32", {}), ("cuda", "bfloat16", fault)):
        Path(device).mkdir()
        results = sound | {"model": {"device": device, "dtype": dtype}} | changes
        Path(device, "results.json").write_text(json.dumps(results))
    with pytest.raises(CheckFailedError, match=message):
        demo.against_the_cpu(job)


def test_arithmetic_is_counted_from_the_shapes():
    query, key = torch.ones(2, 3, 5, 8), torch.ones(2, 3, 7, 8)
    with full_size._counted_operations() as operations:
        torch.nn.Linear(8, 4)(query)
        functional.scaled_dot_product_attention(query, key, key)
    assert operations == [2 * (2 * 3 * 5) * 8 * 4 + 2 * 2 * (2 * 3 * 5) * 7 * 8]


def test_wheels_follow_pyproject_and_leave_out_torch():
    names = {pin.partition("==")[0] for pin in wheels.pins({})}
    assert {"tomli-w", "transformers", "pydantic-core", "hypothesis", "peft"} <= names
    assert not names & {"torch", "sympy", "numpy", "playwright"}


@pytest.mark.parametrize(
    ("required", "unpacked"), [("pytest>=1", False), ("pytest<1", True), ("absent", True)]
)
def test_wheels_are_unpacked_only_for_a_python_that_lacks_something(
    tmp_path, monkeypatch, required, unpacked
):
    with ZipFile("carried.whl", "w") as wheel:
        wheel.writestr("carried.py", "")
    monkeypatch.setattr(wheels, "_REQUIRED", [required])
    assert wheels.unpack_if_needed(tmp_path, tmp_path / "site") == (["carried.whl"] if unpacked else [])
    assert Path("site/carried.py").exists() == unpacked

"""float32 stays float32 in the vision towers, however the process has set TF32."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from reliability_suite import Decoding, load_model
from reliability_suite.models.devices import strict_float32
from tests.support import REPOSITORY, SCENES

STARTS = [
    "pass",
    "torch.backends.fp32_precision = 'tf32'",
    "torch.backends.fp32_precision = 'ieee'",
    "torch.backends.cudnn.fp32_precision = 'tf32'",
    "torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True",
    "torch.set_float32_matmul_precision('medium')",
]
has_scopes = pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="torch is before 2.9")


def precisions():
    backends = torch.backends
    scopes = backends.cudnn.conv, backends.cuda.matmul, backends.mkldnn.conv, backends.mkldnn.matmul
    return [scope.fp32_precision for scope in scopes]


@has_scopes
@pytest.mark.parametrize("family", ["mmada", "llada-v"])
@pytest.mark.parametrize("start", ["none", "tf32", "ieee"])  # a Trainer sets the last two
def test_a_tower_runs_in_float32_and_leaves_the_setting(tiny, monkeypatch, family, start):
    model = load_model(tiny(family), device="cpu", **{"resolution": 32} if family == "mmada" else {})
    monkeypatch.setattr(torch.backends, "fp32_precision", start)
    before, seen, convolve = precisions(), set(), torch.nn.functional.conv2d
    monkeypatch.setattr(
        torch.nn.functional, "conv2d", lambda *given: seen.update(precisions()) or convolve(*given)
    )
    model.generate([(SCENES[0], "?")], Decoding(length=2))
    assert (seen, precisions()) == ({"ieee"}, before)


@has_scopes
@pytest.mark.slow
def test_the_guard_works_from_every_starting_state():
    """In a process of its own, since torch cannot be put back into its first state."""
    program = f"""
import torch
from tests.models.test_precision import precisions, strict_float32
for start in {STARTS!r}:
    exec(start)
    before = precisions()
    with strict_float32():
        assert precisions() == ["ieee"] * 4, start
    assert precisions() == before, start
    assert "'ieee'" not in start or before == ["ieee"] * 4, "an inherited setting was pinned"
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_guard_uses_the_older_flags_where_torch_has_no_others(monkeypatch):
    cudnn, matmul = SimpleNamespace(allow_tf32=True), ["high"]
    monkeypatch.setattr(torch, "backends", SimpleNamespace(cudnn=cudnn))
    monkeypatch.setattr(torch, "get_float32_matmul_precision", lambda: matmul[-1])
    monkeypatch.setattr(torch, "set_float32_matmul_precision", matmul.append)
    with strict_float32():
        assert (cudnn.allow_tf32, matmul[-1]) == (False, "highest")
    assert (cudnn.allow_tf32, matmul[-1]) == (True, "high")


def test_a_test_that_asks_for_no_gpu_runs_on_the_cpu_in_float32(tiny):
    options = load_model(tiny("dream-vl")).options
    assert (options.device, options.dtype) == ("cpu", "float32")

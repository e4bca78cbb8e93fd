"""The parts that need no model: the machine, its rate of matrix products, and MAGVIT's rounding."""

import platform
from importlib.metadata import PackageNotFoundError, version
from unittest.mock import patch

import torch

from . import wheels
from .job import CheckFailedError, Job

_MAGVIT_LEVELS = [[128] * 4, [256] * 3, [256] * 4, [512] * 3, [512] * 4]
# A code is 13 signs, so float32's own rounding may flip one now and then. TF32 flips several times as many.
_CODES_PER_FLIP = 500
_MAGVIT_TURNS = 5


def _version(name: str) -> str | None:
    try:
        return version(name)
    except PackageNotFoundError:
        return None


def describe(job: Job) -> str:
    # Where torchvision is installed, transformers resizes images with it.
    names = [*wheels.required_names(), "torchvision"]
    job.record(python=platform.python_version(), packages={name: _version(name) for name in names})
    if unmet := wheels.unmet():
        raise CheckFailedError(f"this Python lacks {', '.join(unmet)}; see `make gpu-wheels`")
    if not torch.cuda.is_available():
        raise CheckFailedError(f"torch {torch.__version__} finds no CUDA device")
    gpus = [
        {"name": gpu.name, "gib": round(gpu.total_memory / 2**30), "capability": f"{gpu.major}.{gpu.minor}"}
        for gpu in map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    ]
    job.record(gpus=gpus, cuda=torch.version.cuda, cudnn=torch.backends.cudnn.version())
    return (
        f"{len(gpus)} x {gpus[0]['name']}, torch {torch.__version__}, transformers {version('transformers')}"
    )


def matmul_rate(job: Job) -> str:
    from benchmarks.speed import arithmetic

    with patch.dict(arithmetic._SIDE, {"cuda": 64} if job.rehearsal else {}):
        tflops = arithmetic.matrix_multiply_rate("cuda", "bfloat16") / 1e12
    job.record(tflops=round(tflops, 1))
    return f"{tflops:.0f} TFLOP/s in bfloat16"


@torch.no_grad()
def magvit_codes(job: Job) -> str:
    """MMaDA's image tokenizer, with random weights, must give the codes that it gives on the CPU."""
    from benchmarks.speed.arithmetic import now
    from reliability_suite.models.vision.magvit import MagvitEncoder

    torch.manual_seed(0)
    encoder = MagvitEncoder(32, [[32]] * 5) if job.rehearsal else MagvitEncoder(128, _MAGVIT_LEVELS)
    side, turns = (256, 1) if job.rehearsal else (512, _MAGVIT_TURNS)
    pixels = torch.rand(3, side, side) * 2 - 1
    expected = encoder(pixels)
    encoder, pixels = encoder.cuda(), pixels.cuda()
    differing = int((encoder(pixels).cpu() != expected).sum())
    start = now("cuda")
    for _ in range(turns):
        encoder(pixels)
    milliseconds, allowed = (now("cuda") - start) / turns * 1e3, len(expected) // _CODES_PER_FLIP
    job.record(codes=len(expected), differing=differing, allowed=allowed, ms_per_image=round(milliseconds, 1))
    summary = f"{differing} of {len(expected)} codes differ from the CPU's; {milliseconds:.0f} ms an image"
    if differing > allowed:
        raise CheckFailedError(summary)
    return summary

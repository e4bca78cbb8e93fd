"""Measure a family at its real size, with random weights: rate, memory, host waits and cuDNN's plans."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional
from torch.profiler import ProfilerActivity

from benchmarks.speed import models
from benchmarks.speed.arithmetic import now
from reliability_suite import Decoding, Model, Trace
from reliability_suite.models.families.dream_vl import DreamVLNetwork
from reliability_suite.models.families.llava import LlavaNetwork
from reliability_suite.models.vision.siglip import SiglipSizes

from . import REPOSITORY
from .job import CheckFailedError, Job

Requests = Sequence[tuple[Path | Image.Image, str]]

_SCENES = REPOSITORY / "fixtures" / "demo" / "data" / "coco" / "val2014"
_COCO_SIZES = [(640, 480), (640, 427), (480, 640), (640, 480), (500, 375), (427, 640), (640, 426), (640, 360)]
_QUESTIONS = [f"Is there a {thing} in the image?" for thing in ("dog", "dining table", "car", "person")]
_LLADA_V = {
    "hidden_size": 4096,
    "intermediate_size": 12288,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 32,
}
_KERNELS_LISTED = 12


class Family(NamedTuple):
    sizes: dict[str, Any]
    images: int  # with four questions each, about 3 PFLOP of short answers
    has_cache: bool


_FAMILIES = {
    "dream-vl": Family(models.DREAM_VL, 16, has_cache=False),
    "llada-v": Family(_LLADA_V, 2, has_cache=False),
    "lavida-llada": Family(models.LAVIDA, 8, has_cache=True),
    "dimple": Family(models.DREAM_VL | {"vision_config": {}}, 16, has_cache=True),
}


def _build(name: str, tiny: bool) -> Model:
    layout = models._layout(name, Path("checkpoint").resolve(), {} if tiny else _FAMILIES[name].sizes)
    if name in ("dream-vl", "dimple"):
        models._edit(layout / "preprocessor_config.json", {"max_pixels": 12845056})
        # The network only gives the weights their names and shapes, and the config picks its tower.
        return models._live(layout, DreamVLNetwork, "cuda", "bfloat16")
    tower = SiglipSizes(32, 56, 1) if tiny else models.LAVIDA_TOWER
    return models._live(layout, lambda config: LlavaNetwork(config, tower), "cuda", "bfloat16")


def _images(job: Job, count: int) -> list[Path]:
    """The photographs that were named, or else the demo's scenes at the sizes that COCO's have."""
    paths = sorted(Path(job.photographs or _SCENES).glob("*.jpg"))[:count]
    if len(paths) < count:
        raise CheckFailedError(f"it needs {count} .jpg files, and {job.photographs} has {len(paths)}")
    if job.photographs or job.rehearsal:
        return paths
    for path, size in zip(paths, cycle(_COCO_SIZES)):
        Image.open(path).resize(size).save(path.name)
    return [Path(path.name).resolve() for path in paths]


@contextmanager
def _counted_operations() -> Iterator[list[int]]:
    """Count linear layers and attention, padding included. torch's own counter would slow every operator."""
    linear, attend, total = functional.linear, functional.scaled_dot_product_attention, [0]

    def counted_linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        total[0] += 2 * input.numel() * weight.shape[0]
        return linear(input, weight, bias)

    def counted_attention(query: Tensor, key: Tensor, *others: Any, **options: Any) -> Tensor:
        total[0] += 4 * query.numel() * key.shape[-2]
        return attend(query, key, *others, **options)

    with patch.multiple(functional, linear=counted_linear, scaled_dot_product_attention=counted_attention):
        yield total


def _timed(model: Model, requests: Requests, decoding: Decoding) -> tuple[list[Trace], dict[str, Any]]:
    torch.cuda.reset_peak_memory_stats()
    with _counted_operations() as operations:
        start = now("cuda")
        traces = model.generate(requests, decoding)
        seconds = now("cuda") - start
    if not operations[0]:
        raise CheckFailedError("no arithmetic was counted, so the model does not call torch.nn.functional")
    return traces, {
        "requests": len(requests),
        "seconds": round(seconds, 3),
        "operations": operations[0],
        "tflops": round(operations[0] / seconds / 1e12, 1),
        "peak_gib": round(torch.cuda.max_memory_allocated() / 2**30, 1),
    }


def _image_milliseconds(model: Model, paths: Sequence[Path]) -> float:
    """What resizing and encoding an image costs: one step about many images, less the same about one."""
    images = [Image.open(path).convert("RGB").resize(Image.open(paths[0]).size) for path in paths]
    prompts, step = [f"Is it {digit}?" for digit in range(len(images))], Decoding(length=2, steps=1)
    same, distinct = [(images[0], prompt) for prompt in prompts], list(zip(images, prompts, strict=True))
    model.generate(same, step)  # warms these shapes up
    one_image, many_images = (_timed(model, requests, step)[1]["seconds"] for requests in (same, distinct))
    return round((many_images - one_image) / (len(images) - 1) * 1e3, 1)


def _host_waits(model: Model, requests: Requests, decoding: Decoding, rehearsal: bool) -> dict[str, int]:
    # A CPU build of torch has no such switch, so a rehearsal counts none.
    switch = patch.object(torch.cuda, "set_sync_debug_mode") if rehearsal else nullcontext()
    with switch, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        traces = model.generate(requests, decoding)
        torch.cuda.set_sync_debug_mode("default")
    waits = sum("called a synchronizing" in str(warning.message) for warning in caught)
    if not waits and not rehearsal:
        raise CheckFailedError("no wait was counted, though reading a reply is one")
    return {"requests": len(requests), "steps": traces[0].steps, "waits": waits}


def _slowest_kernels(model: Model, requests: Requests, decoding: Decoding, rehearsal: bool) -> list[Any]:
    activity = ProfilerActivity.CPU if rehearsal else ProfilerActivity.CUDA
    with torch.profiler.profile(activities=[activity]) as profile:
        model.generate(requests, decoding)
    events = sorted(profile.key_averages(), key=lambda event: -event.self_device_time_total)
    return [
        {"name": event.key[:160], "calls": event.count, "ms": round(event.self_device_time_total / 1e3, 1)}
        for event in events[:_KERNELS_LISTED]
    ]


def measure(job: Job) -> str:
    family, tiny = _FAMILIES[job.name], job.rehearsal
    model, images = _build(job.name, tiny), _images(job, 2 if tiny else 32)
    questions = [(image, text) for image in images[: family.images] for text in _QUESTIONS]
    questions = questions[:2] if tiny else questions
    short = Decoding(length=2 if tiny else 8, prefix_cache=False)
    model.generate([(images[-1], "?")], Decoding(steps=1).over(short))  # loads cuDNN itself
    torch.backends.cuda.enable_cudnn_sdp(False)
    model.generate(questions, Decoding(steps=1).over(short))  # warms the other kernels and the allocator up
    replies = {}
    # cuDNN's attention builds a plan for each new shape, so only its first turn pays for them.
    for turn, cudnn in (("no_cudnn", False), ("cudnn_new_shapes", True), ("cudnn_known_shapes", True)):
        torch.backends.cuda.enable_cudnn_sdp(cudnn)
        traces, figures = _timed(model, questions, short)
        replies[turn] = [trace.token_ids for trace in traces]
        agreeing = sum(ours == first for ours, first in zip(replies[turn], replies["no_cudnn"], strict=True))
        job.record(**{turn: figures | {"same_replies": agreeing}})

    torch.backends.cuda.enable_cudnn_sdp(False)
    if family.has_cache:
        job.record(cached_answers=_timed(model, questions, Decoding(prefix_cache=True).over(short))[1])
        # A quarter of a caption's steps, each of the usual size.
        caption = Decoding(length=4 if tiny else 128, steps=2 if tiny else 32, prefix_cache=True)
        job.record(cached_captions=_timed(model, [(image, "Describe it.") for image in images], caption)[1])
    job.record(ms_per_image=_image_milliseconds(model, images[:8]))
    job.record(host_waits=_host_waits(model, questions[:4], short, tiny))
    torch.backends.cuda.enable_cudnn_sdp(True)
    job.record(slowest_kernels=_slowest_kernels(model, questions[:8], Decoding(steps=2).over(short), tiny))

    plain, new, known = (job.figures[turn] for turn in replies)
    plans, waits = new["seconds"] - known["seconds"], job.figures["host_waits"]["waits"]
    return (
        f"{plain['tflops']:.0f} TFLOP/s, {plain['peak_gib']:.0f} GiB, {waits} waits; "
        f"with cuDNN, {known['tflops']:.0f} TFLOP/s after {plans:.1f} s of plans"
    )

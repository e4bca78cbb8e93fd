"""The arithmetic that replies need, and the most that this machine can do."""

import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from PIL import Image
from torch import nn

from reliability_suite.models.families.dream_vl import DreamVL
from reliability_suite.sampling import Trace

_SIDE = {"cpu": 2048, "cuda": 8192}
_TRIES = 8


def now(device: str) -> float:
    if device != "cpu":
        torch.cuda.synchronize()
    return time.perf_counter()


def matrix_multiply_rate(device: str, dtype: str) -> float:
    """Operations a second: the best of several large square products."""
    side = _SIDE[device]
    left, right, product = torch.randn(3, side, side, device=device, dtype=getattr(torch, dtype))
    seconds = []
    for _ in range(_TRIES):
        start = now(device)
        torch.mm(left, right, out=product)
        seconds.append(now(device) - start)
    return 2 * side**3 / min(seconds)


def useful_operations(model: DreamVL, replies: Iterable[tuple[tuple[Path, str], Trace]]) -> float:
    """Each image and request counts once. Padding, empty steps and results that nothing reads do not."""
    distinct = dict(replies)
    sizes = {image: Image.open(image).size for image, _ in distinct}
    total = sum(_encoding(model, model.count_image_tokens(*size)) for size in sizes.values())
    for (image, text), trace in distinct.items():
        prompt = len(model.prompt_ids(text)) - 1 + model.count_image_tokens(*sizes[image])
        for step in set(trace.commit_step) - {None}:
            still_open = sum(commit is None or commit >= step for commit in trace.commit_step)
            total += _one_pass(model, prompt + len(trace.token_ids), still_open)
    return total


def _per_token(modules: Sequence[nn.Module]) -> int:
    return 2 * sum(weight.numel() for module in modules for weight in module.parameters() if weight.ndim > 1)


def _one_pass(model: DreamVL, tokens: int, still_open: int) -> int:
    layers = model.network.model.layers
    keys = _per_token([layers[0].self_attn.k_proj, layers[0].self_attn.v_proj])
    rest = _per_token([layers[0]]) - keys + 4 * tokens * model.config.hidden_size
    last = rest + _per_token([model.network.lm_head])
    return len(layers) * tokens * keys + (len(layers) - 1) * tokens * rest + still_open * last


def _encoding(model: DreamVL, tokens: int) -> int:
    tower, config = model.network.visual, model.config.vision_config
    patches = tokens * config.spatial_merge_size**2
    per_patch = _per_token([tower.patch_embed, tower.blocks]) + 4 * patches * config.embed_dim * config.depth
    return patches * per_patch + tokens * _per_token([tower.merger, model.network.projector])

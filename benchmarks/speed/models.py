"""Diffusion models with random weights, the real vocabulary and the real numbers of image tokens."""

import json
import shutil
from pathlib import Path

import torch
from torch import nn

from reliability_suite import load_model
from reliability_suite.models import ModelOptions, open_model
from reliability_suite.models.families.dream_vl import DreamVLNetwork
from reliability_suite.models.families.llava import LlavaNetwork
from reliability_suite.models.masked import MaskedModel
from reliability_suite.models.vision.siglip import SiglipSizes

_LAYOUTS = Path(__file__).parents[2] / "tests" / "conformance"
# Sharp attention makes replies depend on image and position, and a peaked head keeps them from near ties.
_GAINS = {"q_proj": 3, "lm_head": 4}
_ON_DREAM = {"mrope_section": [16, 24, 24], "rope_theta": 1e6}

DREAM_VL = _ON_DREAM | {
    "hidden_size": 3584,
    "intermediate_size": 18944,
    "num_hidden_layers": 28,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
    "vision_config": {"depth": 32, "embed_dim": 1280, "num_heads": 16, "hidden_size": 3584},
}
# 1/28 of the weights in each of tower, decoder and head. The vocabulary fixes the head's other side, so the
# width takes all of the cut, and the feed-forward layers make up for it.
DREAM_VL_SCALED = DREAM_VL | {
    "hidden_size": 128,
    "intermediate_size": 21504,
    "num_attention_heads": 1,
    "num_key_value_heads": 1,
    "vision_config": {"depth": 2, "embed_dim": 768, "num_heads": 12, "hidden_size": 128},
}
# The real matrices, but few of them.
DREAM_VL_SLICE = DREAM_VL | {"num_hidden_layers": 2, "vision_config": DREAM_VL_SCALED["vision_config"]}

LAVIDA = {"d_model": 4096, "mlp_hidden_size": 12288, "n_layers": 32, "n_heads": 32, "n_kv_heads": 32}
LAVIDA_TOWER = SiglipSizes(1152, 4304, 26)


def dream_vl(folder: Path, sizes: dict, device: str, dtype: str) -> MaskedModel:
    layout = _layout("dream-vl", folder, sizes)
    _edit(layout / "preprocessor_config.json", {"max_pixels": 12845056})
    return _live(layout, DreamVLNetwork, device, dtype)


def lavida(folder: Path, sizes: dict, tower: SiglipSizes, device: str, dtype: str) -> MaskedModel:
    return _live(
        _layout("lavida-llada", folder, sizes), lambda config: LlavaNetwork(config, tower), device, dtype
    )


def _layout(family: str, folder: Path, sizes: dict) -> Path:
    shutil.unpack_archive(_LAYOUTS / family / "checkpoint.tar.xz", folder, filter="data")
    _edit(folder / "config.json", sizes)
    return folder


def _edit(path: Path, changes: dict) -> None:
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def _live(layout: Path, build, device: str, dtype: str) -> MaskedModel:
    described = open_model(layout, ModelOptions(device=device))
    with torch.device("meta"):
        network = build(described.config).to(getattr(torch, dtype))
    torch.manual_seed(0)
    stored = nn.Module()
    for key, weight in network.to_empty(device=device).requires_grad_(False).named_parameters():
        if weight.ndim == 1:
            weight.fill_("bias" not in key)
        else:
            gain = next((gain for name, gain in _GAINS.items() if name in key), 1)
            weight.normal_(std=gain / weight[0].numel() ** 0.5)
        _put(stored, described.stored_key(key), weight)
    return load_model(stored, base=layout)


def _put(root: nn.Module, key: str, weight: nn.Parameter) -> None:
    *path, name = key.split(".")
    for part in path:
        if not hasattr(root, part):
            root.add_module(part, nn.Module())
        root = getattr(root, part)
    root.register_parameter(name, weight)

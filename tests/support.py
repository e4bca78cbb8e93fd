import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from reliability_suite import load_model
from reliability_suite.common import demo

REPOSITORY = Path(__file__).parents[1]
CONFORMANCE = REPOSITORY / "tests" / "conformance"
FAMILIES = {
    "dream-vl": "Dream-VL",
    "dimple": "Dimple",
    "llada-v": "LLaDA-V",
    "lavida-llada": "LaViDa-LLaDA",
    "lavida-dream": "LaViDa-Dream",
    "mmada": "MMaDA",
}
BLOCK_FAMILIES = {"diffusionvl": "DiffusionVL", "sdar-vl": "SDAR-VL", "bard-vl": "Bard-VL"}
DEMO_DATA = demo.CONFIG.parent / "data"
SCENES = sorted((DEMO_DATA / "coco" / "val2014").glob("*.jpg"))

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
needs_two_gpus = pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there are not two CUDA devices")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Hide the GPUs from a test that does not ask for one, from its fixtures, and from its processes."""
    with pytest.MonkeyPatch.context() as patch:
        if not any(mark in (needs_gpu.mark, needs_two_gpus.mark) for mark in item.iter_markers("skipif")):
            patch.setattr(torch.cuda, "is_available", lambda: False)
            patch.setenv("CUDA_VISIBLE_DEVICES", "")
        return (yield)


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_weights(folder, change):
    """Apply `change` to the dict of a one-file checkpoint's tensors, and save it in place."""
    path = folder / "model.safetensors"
    weights = {key: tensor.clone() for key, tensor in load_file(path).items()}
    change(weights)
    save_file(weights, path)


def randomise(weights):
    generator = torch.Generator().manual_seed(0)
    for tensor in weights.values():
        tensor.normal_(std=0.3, generator=generator)


def always_reply(folder, word):
    """Rewire a copy of the demo to write `word` after the prompt's last token, and then to end."""
    vocabulary = json.loads((folder / "vocab.json").read_text())
    last = load_model(folder).prompt_ids("?")[-1]
    end = json.loads((folder / "config.json").read_text())["eos_token_id"]

    def rewire(weights):
        for key, tensor in weights.items():
            if key.endswith(("o_proj.weight", "down_proj.weight", "embed_tokens.weight", "lm_head.weight")):
                tensor.zero_()
        weights["model.norm.weight"].fill_(1)
        weights["model.embed_tokens.weight"][:, 1] = 1
        weights["model.embed_tokens.weight"][last, :2] = torch.tensor([1.0, 0.0])
        weights["lm_head.weight"][end, 1] = 5
        weights["lm_head.weight"][vocabulary[word] if word else end, 0] = 5

    edit_weights(folder, rewire)

"""Peak host memory while a sharded checkpoint loads, against its weights plus one shard. Linux only."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from huggingface_hub import save_torch_state_dict

from reliability_suite.common import demo
from reliability_suite.models import ModelOptions, open_model
from reliability_suite.models.families.dream_vl import DreamVLConfig, DreamVLNetwork

SIZES = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16}


def write(folder: Path, *, safe: bool) -> list[int]:
    """The demo's layout at 1.1 billion parameters. Returns the size of each shard."""
    shutil.copytree(demo.CHECKPOINT, folder, ignore=shutil.ignore_patterns("*.safetensors"))
    config = json.loads((folder / "config.json").read_text()) | SIZES
    (folder / "config.json").write_text(json.dumps(config))
    with torch.device("meta"):
        shapes = DreamVLNetwork(DreamVLConfig(**config)).state_dict()
    weights = {key: torch.ones(tensor.shape, dtype=torch.bfloat16) for key, tensor in shapes.items()}
    save_torch_state_dict(weights, folder, safe_serialization=safe, max_shard_size="500MB")
    return [shard.stat().st_size for shard in folder.glob("*-of-*")]


def resident(field: str) -> int:
    lines = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(lines[field].split()[0])


def measure(folder: str) -> int:
    options = ModelOptions(device="cpu", dtype="bfloat16")
    open_model(demo.CHECKPOINT, options).load()  # so that imports are not counted
    model, before = open_model(folder, options), resident("VmRSS")
    assert model.load().fingerprint
    return resident("VmHWM") - before


def main() -> None:
    for safe in (True, False):
        with tempfile.TemporaryDirectory() as scratch:
            shards = write(folder := Path(scratch) / "checkpoint", safe=safe)
            peak = int(subprocess.check_output([sys.executable, __file__, folder]))
        print(
            f"{'safetensors' if safe else 'bin':<12} weights {sum(shards) / 1e6:.0f} MB, "
            f"largest shard {max(shards) / 1e6:.0f} MB, peak {peak / 1e6:.0f} MB"
        )


if __name__ == "__main__":
    print(measure(sys.argv[1])) if sys.argv[1:] else main()

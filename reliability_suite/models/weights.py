"""Filling a network from a checkpoint, strictly: nothing missing, left over or misshapen."""

from collections.abc import Collection, Iterator
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from reliability_suite.errors import ModelError
from reliability_suite.models.checkpoint import Checkpoint


def load_weights(
    network: nn.Module, checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype
) -> None:
    """Give a network built on the meta device its weights, one tensor at a time."""
    shapes = {key: tensor.shape for key, tensor in network.state_dict().items()}
    weights = {}
    for shard in checkpoint.shards:
        for key, tensor in _tensors(shard):
            if key not in shapes:
                raise ModelError(
                    f"{shard} holds {key}, which the architecture in config.json has no place for"
                )
            if tensor.shape != shapes[key]:
                raise ModelError(
                    f"{shard}: {key} is {list(tensor.shape)}, but config.json implies {list(shapes[key])}"
                )
            # Copied, since a mapped file that is overwritten would change the weights under us.
            weights[key] = tensor.to(device, dtype, copy=True)
    check_none_missing(shapes.keys() - weights.keys(), checkpoint)
    network.load_state_dict(weights, assign=True)


def check_none_missing(missing: Collection[str], checkpoint: Checkpoint) -> None:
    if missing:
        raise ModelError(f"{checkpoint.folder} lacks {len(missing)} of its weights, such as {min(missing)}")


def check_shards_open(checkpoint: Checkpoint) -> None:
    """Name a cut-off shard before a loader that would not name it gets there."""
    for shard in checkpoint.shards:
        if shard.suffix == ".safetensors":
            next(_tensors(shard), None)


def _tensors(shard: Path) -> Iterator[tuple[str, Tensor]]:
    try:
        with safe_open(shard, framework="pt") as file:
            for key in file.keys():  # noqa: SIM118 (not a dict)
                yield key, file.get_tensor(key)
    except (SafetensorError, OSError) as error:
        raise ModelError(f"{shard} is not a whole safetensors file: {error}") from None

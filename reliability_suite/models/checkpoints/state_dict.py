"""Loading a state dict into a network, strictly: nothing missing, left over or misshapen."""

from collections.abc import Callable, Collection, Mapping

import torch
from torch import Tensor, nn

from reliability_suite.errors import ModelError
from reliability_suite.models.checkpoints.weights import Weights


def load_state_dict(
    network: nn.Module,
    weights: Weights,
    stored_key: Callable[[str], str],
    place: Callable[[str, Tensor], Tensor],
    unused: tuple[str, ...] = (),
) -> None:
    """Give a network built on the meta device its weights, one tensor at a time.

    `stored_key` translates the network's keys, `place` puts a tensor where its key belongs, and `unused`
    has the starts of stored keys that the network does without.
    """
    state = network.state_dict()
    own_keys = {stored_key(key): key for key in state}
    check_fit(weights, {stored: state[key].shape for stored, key in own_keys.items()}, unused)
    check_none_missing(own_keys.keys() - weights.entries.keys(), weights.name)
    placed = {}
    for stored, tensor in weights.tensors(own_keys):
        key = own_keys[stored]
        placed[key] = place(key, tensor)
        placed[key] = weights.merged(stored, placed[key]).to(placed[key].dtype)
    network.load_state_dict(placed, assign=True)
    network.eval().requires_grad_(False)


def check_fit(weights: Weights, shapes: Mapping[str, torch.Size], unused: tuple[str, ...] = ()) -> None:
    origins = weights.adapted | {key: entry.part.origin for key, entry in weights.entries.items()}
    if left_over := [key for key in origins if key not in shapes and not key.startswith(unused)]:
        raise left_over_error(left_over, origins[min(left_over)])
    for key, (shape, part) in weights.entries.items():
        if shapes.get(key, shape) != shape:
            raise ModelError(
                f"{part.origin}: {key} is {list(shape)}, but config.json implies {list(shapes[key])}"
            )


def left_over_error(keys: Collection[str], origin: str) -> ModelError:
    others = f" and {len(keys) - 1} more" if len(keys) > 1 else ""
    return ModelError(
        f"{origin} holds {min(keys)}{others}, which the architecture in config.json has no place for"
    )


def check_none_missing(missing: Collection[str], name: str) -> None:
    if missing:
        raise ModelError(f"{name} lacks {len(missing)} of its weights, such as {min(missing)}")

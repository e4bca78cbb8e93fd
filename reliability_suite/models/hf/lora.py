"""LoRA adapters and other partial weights, merged into a transformers network."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from reliability_suite.errors import ModelError
from reliability_suite.models.checkpoints.state_dict import check_fit
from reliability_suite.models.checkpoints.weights import Weights


def lay_over(network: Any, weights: Weights) -> None:
    """`network` is fresh from `from_pretrained`. The weights may have any names that it would have taken."""
    keys = own_keys(network, weights.entries.keys() | weights.adapted.keys())
    stored_keys: dict[str, str] = {}
    for stored, key in keys.items():
        if (other := stored_keys.setdefault(key, stored)) != stored:
            raise ModelError(f"{weights.name} names one weight in two ways, {other} and {stored}")

    embedding = network.get_input_embeddings()
    for name, module in network.named_modules():
        if module is embedding and (table := stored_keys.get(f"{name}.weight")) in weights.entries:
            network.resize_token_embeddings(weights.shape(table)[0], mean_resizing=False)
    state = network.state_dict()
    check_fit(weights, {stored: state[key].shape for stored, key in keys.items()})
    del state  # or it would keep every replaced weight in memory

    def replace(stored: str, tensor: torch.Tensor) -> None:
        # A new parameter, so that a weight tied to the old one stays as it was, as it does under PEFT.
        owner, _, name = keys[stored].rpartition(".")
        module = network.get_submodule(owner)
        old = getattr(module, name)
        new = weights.merged(stored, tensor.to(old.device, copy=True)).to(old.dtype)
        setattr(module, name, nn.Parameter(new) if isinstance(old, nn.Parameter) else new)

    for stored, tensor in weights.tensors(weights.entries):
        replace(stored, tensor)
    for stored in weights.adapted.keys() - weights.entries.keys():
        replace(stored, network.get_parameter(keys[stored]))


def own_keys(network: Any, stored_keys: Iterable[str]) -> dict[str, str]:
    """The network's key for each stored one that has a place in it."""
    from transformers.conversion_mapping import get_model_conversion_mapping
    from transformers.core_model_loading import WeightConverter, WeightRenaming, rename_source_key

    # What loading the base used, our key_mapping included; then the rest, for an adapter older than its base.
    mappings = getattr(network, "_weight_conversions", None) or [], get_model_conversion_mapping(network)
    state, found = network.state_dict(), {}
    for stored in sorted(stored_keys):
        for mapping in (*mappings, []):
            renamings = [entry for entry in mapping if isinstance(entry, WeightRenaming)]
            converters = [entry for entry in mapping if isinstance(entry, WeightConverter)]
            key, converted = rename_source_key(
                stored, renamings, converters, network.base_model_prefix, state
            )
            if key in state and converted is None:  # a converter fuses or permutes, which no name can follow
                found[stored] = key
                break
    return found

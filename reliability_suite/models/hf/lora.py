"""LoRA adapters and other partial weights, merged into a transformers network."""

from typing import Any

import torch
from torch import nn

from reliability_suite.models.checkpoints.state_dict import check_fit
from reliability_suite.models.checkpoints.weights import Weights


def lay_over(network: Any, weights: Weights) -> None:
    embedding = network.get_input_embeddings()
    for name, module in network.named_modules():
        if module is embedding and f"{name}.weight" in weights.entries:
            network.resize_token_embeddings(weights.shape(f"{name}.weight")[0], mean_resizing=False)
    check_fit(weights, {key: tensor.shape for key, tensor in network.state_dict().items()})

    def replace(key: str, tensor: torch.Tensor) -> None:
        # A new parameter, so that a weight tied to the old one stays as it was, as it does under PEFT.
        owner, _, name = key.rpartition(".")
        module = network.get_submodule(owner)
        old = getattr(module, name)
        new = weights.merged(key, tensor.to(old.device, copy=True)).to(old.dtype)
        setattr(module, name, nn.Parameter(new) if isinstance(old, nn.Parameter) else new)

    for key, tensor in weights.tensors(weights.entries):
        replace(key, tensor)
    for key in weights.adapted.keys() - weights.entries.keys():
        replace(key, network.get_parameter(key))

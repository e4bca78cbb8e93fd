"""The weights of a module that is in memory, perhaps in the middle of its training."""

from typing import Any

from pydantic import ValidationError
from torch import nn

from reliability_suite.common.validation import explain
from reliability_suite.errors import ModelError
from reliability_suite.models.checkpoints.tensors import unwrapped
from reliability_suite.models.checkpoints.weights import Lora, LoraConfig, Part, Weights

_NAME = "the live model"


def live_weights(module: nn.Module) -> Weights:
    if any(type(parameter).__name__ in ("DTensor", "FlatParameter") for parameter in module.parameters()):
        raise ModelError(f"{_NAME} is sharded by FSDP; gate a saved checkpoint, or wrap it in an adapter")
    state = unwrapped(module.state_dict(), _NAME)
    return Weights(_NAME, [Part(_NAME, lambda: state, _lora(module))])


def _lora(module: nn.Module) -> Lora | None:
    configs: dict[str, Any] = next(
        filter(None, (getattr(layer, "peft_config", None) for layer in module.modules())), {}
    )
    if not configs:
        return None
    set_aside = any(
        getattr(layer, flag, None) is True
        for layer in module.modules()
        for flag in ("merged", "disable_adapters")
    )
    if len(configs) > 1 or set_aside:
        raise ModelError(f"{_NAME} must have one PEFT adapter, neither merged nor disabled")
    (config,) = configs.values()
    try:
        return Lora(LoraConfig(**config.to_dict() | {"peft_type": config.peft_type.value}), _NAME)
    except ValidationError as error:
        raise ModelError(f"{_NAME}'s adapter: {explain(error)}") from None

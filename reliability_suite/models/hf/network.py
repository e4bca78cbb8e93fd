"""A transformers network, loaded as strictly as our own."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType
from typing import Any

import torch
from torch import nn

from reliability_suite.errors import ModelError
from reliability_suite.models.checkpoints.checkpoint import Checkpoint
from reliability_suite.models.checkpoints.state_dict import check_none_missing, left_over_error
from reliability_suite.models.checkpoints.tensors import WRAPPERS
from reliability_suite.models.checkpoints.weights import Weights
from reliability_suite.models.device_map import gpu_budget
from reliability_suite.models.hf.lora import lay_over

# Flash attention is left out, since transformers takes it from the hub where it is not installed.
_BUILT_IN = {
    "_attn_implementation": (None, "eager", "sdpa", "flex_attention"),
    "_experts_implementation": (None, "eager", "auto", "batched_mm", "grouped_mm"),
}
TAKING_ANY_MASK = ("sdpa", "eager")
_QUANTIZED_BY_HUB_KERNELS = ("eetq", "fbgemm_fp8", "fp8", "metal", "mxfp4", "mxfp8", "nvfp4")


class Architecture:
    """How transformers is to read a checkpoint. This one is built into it, under the checkpoint's names."""

    key_mapping: Mapping[str, str] = MappingProxyType({})  # from stored names of weights, by regex

    def config(self, folder: Path) -> Any:
        from transformers import AutoConfig

        return AutoConfig.from_pretrained(folder, trust_remote_code=False)

    def network_class(self, config: Any) -> Any:
        from transformers import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING

        return MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING[type(config)]


def load_network(checkpoint: Checkpoint, architecture: Architecture, device: str, dtype: torch.dtype) -> Any:
    whole, *overlays = checkpoint.find_weights()
    stored = Weights.of([whole])  # also names a damaged shard, which transformers would not
    size = sum(entry.shape.numel() for entry in stored.entries.values()) * dtype.itemsize
    budget = gpu_budget(device, size)

    config = _config(checkpoint, architecture, whole.path)
    placement = {"device_map": "balanced" if budget else device, "max_memory": budget}
    network = _strictly(architecture, str(whole.path), whole.path, config=config, dtype=dtype, **placement)
    if overlays:
        lay_over(network, Weights.of(overlays))
    return network


def network_with(
    weights: Weights, architecture: Architecture, config: Any, device: str, dtype: torch.dtype
) -> Any:
    """The architecture around a live module's weights, whose own class we cannot run."""
    state = {key: weights.merged(key, tensor).to(tensor) for key, tensor in weights.tensors(weights.entries)}
    settings = {"config": config, "dtype": dtype, "device_map": device}
    return _strictly(architecture, weights.name, None, state_dict=state, **settings)


def _strictly(architecture: Architecture, name: str, folder: Path | None, **settings: Any) -> Any:
    with loading_quietly():
        network, report = architecture.network_class(settings["config"]).from_pretrained(
            folder,
            key_mapping={rf"^(?:{WRAPPERS})+": "", r"\._orig_mod\.": ".", **architecture.key_mapping},
            trust_remote_code=False,
            use_kernels=False,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            **settings,
        )
    if report["unexpected_keys"]:
        raise left_over_error(report["unexpected_keys"], name)
    for key, found, expected in sorted(report["mismatched_keys"]):
        raise ModelError(f"{name}: {key} is {list(found)}, but config.json implies {list(expected)}")
    check_none_missing(report["missing_keys"], name)
    return network


def cache_keyword(module: nn.Module) -> str:
    """It differs by release."""
    return "cache" if "cache" in inspect.signature(module.forward).parameters else "past_key_values"


@contextmanager
def loading_quietly() -> Iterator[None]:
    from transformers.utils import logging

    # disable=None draws the loading bar on a terminal only, and keeps it out of CI logs.
    hook = logging.set_tqdm_hook(
        lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": None, "leave": False})
    )
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # its load report would repeat our error
    try:
        yield
    finally:
        logging.set_tqdm_hook(hook)
        logging.set_verbosity(verbosity)


def unwrapped_network(live: nn.Module) -> Any:
    """PEFT adapts a network in place, so the outermost of transformers' kind is the whole model."""
    from transformers import PreTrainedModel

    for module in live.modules():
        if isinstance(module, PreTrainedModel):
            return module
    raise ModelError("the live model holds no transformers model")


def _config(checkpoint: Checkpoint, architecture: Architecture, folder: Path) -> Any:
    own = folder if (folder / "config.json").is_file() else checkpoint.config_file.parent
    config, path = architecture.config(own), own / "config.json"
    if other := getattr(config, "transformers_weights", None):
        raise ModelError(
            f"{path}: transformers_weights would load {other!r}, which is not hashed; remove the key"
        )
    return _without_hub_kernels(config, path)


def _without_hub_kernels(config: Any, path: Path) -> Any:
    """No fingerprint would cover code from the hub, and the default kernel computes the same function."""
    for part in _parts(config):
        for setting, built_in in _BUILT_IN.items():
            if getattr(part, setting, None) not in built_in:
                setattr(part, setting, None)
        method = (getattr(part, "quantization_config", None) or {}).get("quant_method")
        if method in _QUANTIZED_BY_HUB_KERNELS:
            raise ModelError(
                f"{path}: quantization_config.quant_method is {method!r}, which transformers runs with code "
                "from the hub; gate the weights from before quantization, or load it in an adapter "
                "(docs/adapters.md)"
            )
    return config


def _parts(config: Any) -> Iterator[Any]:
    yield config
    for name in getattr(config, "sub_configs", ()):
        if (part := getattr(config, name, None)) is not None:
            yield from _parts(part)

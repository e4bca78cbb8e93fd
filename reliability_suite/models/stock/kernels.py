"""Keeping transformers from fetching kernels: code from the hub, which no fingerprint would cover."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from reliability_suite.errors import ModelError

# Flash attention is left out, since transformers takes it from the hub where it is not installed.
_BUILT_IN = {
    "_attn_implementation": (None, "eager", "sdpa", "flex_attention"),
    "_experts_implementation": (None, "eager", "auto", "batched_mm", "grouped_mm"),
}
_QUANTIZED_BY_HUB_KERNELS = ("eetq", "fbgemm_fp8", "fp8", "metal", "mxfp4", "mxfp8", "nvfp4")


def without_hub_kernels(config: Any, path: Path) -> Any:
    """Another attention or experts kernel computes the same function, so transformers' default serves."""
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

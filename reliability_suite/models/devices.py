"""Which device and precision a model runs in."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from reliability_suite.errors import SettingsError
from reliability_suite.models.options import DType, ModelOptions


def with_device(options: ModelOptions) -> ModelOptions:
    """The options with their device checked, and with device and dtype filled in."""
    name = options.device or ("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (name == kind or index.isdecimal())):
        raise SettingsError(f"device {name!r} is not supported; use cpu, cuda or cuda:N")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise SettingsError(f"device {name!r} is not available: torch sees {torch.cuda.device_count()} GPUs")
    dtype: DType = options.dtype or ("bfloat16" if kind == "cuda" else "float32")
    return options.model_copy(update={"device": name, "dtype": dtype})


def infer_device(module: torch.nn.Module, options: ModelOptions) -> ModelOptions:
    """The options with the device and dtype of a live module, which is never moved."""
    largest = max(module.parameters(), key=torch.Tensor.numel, default=None)
    if largest is None:
        return options
    found = {"device": str(largest.device), "dtype": str(largest.dtype).removeprefix("torch.")}
    for name, value in found.items():
        if getattr(options, name) not in (None, value, value.partition(":")[0]):
            raise SettingsError(f"{name} is {getattr(options, name)!r}, but the live model's is {value!r}")
    return options.model_copy(update=found)


@contextmanager
def strict_float32() -> Iterator[None]:
    """Keep float32 convolutions and matrix products from running in TF32, whatever the process has set."""
    backends: Any = torch.backends
    with ExitStack() as restore:
        if hasattr(backends, "fp32_precision"):  # once it is used, reading the older flags raises
            cudnn, mkldnn = backends.cudnn, backends.mkldnn
            # Parents come first, so a setting that is only inherited is never written, and stays inherited.
            for scope in (backends, cudnn, cudnn.conv, backends.cuda.matmul, mkldnn.conv, mkldnn.matmul):
                if scope.fp32_precision != "ieee":
                    restore.callback(setattr, scope, "fp32_precision", scope.fp32_precision)
                    scope.fp32_precision = "ieee"
        else:  # torch before 2.9
            restore.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.allow_tf32)
            restore.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            backends.cudnn.allow_tf32 = False
            torch.set_float32_matmul_precision("highest")
        yield

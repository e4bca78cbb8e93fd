"""Reading one file of weights, under the keys that the model has without its training wrappers."""

import pickle
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from reliability_suite.errors import ModelError

# Left by DDP and DeepSpeed, torch.compile, FSDP and activation checkpointing.
WRAPPERS = r"(?:module|_orig_mod|_fsdp_wrapped_module|_checkpoint_wrapped_module)\."
_WRAPPED = re.compile(rf"(?:^|(?<=\.))(?:{WRAPPERS}|base_layer\.|modules_to_save\.[^.]+\.(?=.))")
# PEFT's frozen twins of the modules that it trains whole, and constants that older libraries saved.
_NOT_WEIGHTS = re.compile(r"\.original_module\.|\.rotary_emb\.inv_freq$|\.position_ids$")


def unwrapped(state: Mapping[str, Tensor], origin: str) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for stored, tensor in state.items():
        key = _WRAPPED.sub("", stored).removeprefix("base_model.model.")
        if not _NOT_WEIGHTS.search(key) and tensors.setdefault(key, tensor) is not tensor:
            raise ModelError(f"{origin} holds {key} twice")
    return tensors


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Memory-map a weights file, so that a tensor's bytes are read only when it is used."""
    try:
        if path.suffix == ".safetensors":
            state = load_file(path)
        elif zipfile.is_zipfile(path):
            state = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        else:  # torch 2.16 reads no other format safely
            raise ModelError(
                f"{path} is not a whole weights file: it is cut short, or in the format of torch before 1.6"
            )
    except pickle.UnpicklingError:
        raise ModelError(
            f"{path} is damaged, or holds more than tensors; reading it could run code"
        ) from None
    except (SafetensorError, OSError, RuntimeError, EOFError, LookupError) as error:
        reason = str(error).partition("\n")[0] or "it ends early"
        raise ModelError(f"{path} is not a whole weights file: {reason}") from None
    if not (isinstance(state, Mapping) and all(isinstance(value, Tensor) for value in state.values())):
        raise ModelError(f"{path} is not a state dict: it holds more than named tensors")
    return unwrapped(state, str(path))

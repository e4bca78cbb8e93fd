"""A device map: the layers of a model that is too large for one GPU, shared out among several."""

import torch
from torch import nn

from reliability_suite.errors import ModelError
from reliability_suite.models.decoder import Decoder, Layer

_WEIGHTS_SHARE = 0.8  # of a GPU's free memory; the rest is for activations


def gpu_budget(device: str, needed: int) -> dict[int, int] | None:
    """The bytes of weights that each GPU can take; None if one GPU will do, or is all that there is."""
    if device != "cuda" or torch.cuda.device_count() < 2:
        return None

    def room(gpu: int) -> int:
        return int(_WEIGHTS_SHARE * torch.cuda.mem_get_info(gpu)[0])

    if needed <= room(torch.cuda.current_device()):
        return None
    return {gpu: room(gpu) for gpu in range(torch.cuda.device_count())}


def layer_devices(network: nn.Module, decoder: Decoder, device: str, dtype: torch.dtype) -> list[str]:
    """A device for each layer of the decoder. The rest of the network stays on `device`."""
    whole, layers = (
        sum(p.numel() for p in part.parameters()) * dtype.itemsize for part in (network, decoder.layers)
    )
    budget = gpu_budget(device, whole)
    if budget is None:
        return [device] * len(decoder.layers)

    from accelerate import infer_auto_device_map

    home = torch.cuda.current_device()
    budget[home] = max(0, budget[home] - (whole - layers))
    places = infer_auto_device_map(
        decoder.layers, {**budget}, no_split_module_classes=[Layer.__name__], dtype=dtype, clean_result=False
    )
    if not set(places.values()) <= budget.keys():
        raise ModelError(f"its {whole / 2**30:.1f} GiB of weights do not fit on the {len(budget)} GPUs")
    return [f"cuda:{places[str(index)]}" for index in range(len(decoder.layers))]


def connect(decoder: Decoder) -> None:
    """Have each layer's inputs follow its weights."""
    parts = {part: next(part.parameters()).device for part in (*decoder.layers, decoder.norm)}
    if len(set(parts.values())) > 1:
        from accelerate.hooks import AlignDevicesHook, add_hook_to_module

        for part, device in parts.items():
            add_hook_to_module(part, AlignDevicesHook(execution_device=device))

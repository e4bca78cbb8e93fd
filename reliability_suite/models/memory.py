"""How many tokens a device can take at once, and telling when it has run out."""

import gc

import torch

from reliability_suite.models.decoder import DecoderSizes

# Tokens in one pass at which matrix multiplication is at full speed. More would only lose more to a kill.
_SATURATING = {"cpu": 2048, "cuda": 16384}
_LEAST_WORK = 1e9  # multiplications in a pass; under it, Python's own time shows
_GPU_SHARE = 0.6  # of its free memory
_CPU_BYTES = 4 * 2**30


def token_budget(
    sizes: DecoderSizes,
    longest: int,
    device: torch.device,
    dtype: torch.dtype,
    *,
    window: int | None = None,
    logits: int = 0,
) -> float:
    """For a batch's prompts and replies together, when a row has up to `longest` tokens.

    With a KV cache, a step computes only a row's `window`. `logits` is how many a row holds at once.
    """
    width, inner = sizes.hidden_size, sizes.intermediate_size
    weights = sizes.num_hidden_layers * width * (4 * width + 3 * inner)
    wanted = max(_SATURATING[device.type], _LEAST_WORK / weights)
    numbers = 8 * width + 3 * inner + logits / longest  # that a token holds at once
    if window:
        wanted *= longest / window
        numbers += 4 * sizes.num_hidden_layers * sizes.num_key_value_heads * sizes.head_size  # and a copy
    return min(wanted, usable_bytes(device) / (numbers * dtype.itemsize))


def usable_bytes(device: torch.device) -> float:
    return _CPU_BYTES if device.type == "cpu" else _GPU_SHARE * _free(device)


def _free(device: torch.device) -> int:
    held = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + held


def ran_out(error: BaseException | None) -> bool:
    """Whether this error, or one that it was raised from, is for want of memory."""
    if error is None:
        return False
    on_cpu = isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error)
    return on_cpu or isinstance(error, torch.OutOfMemoryError | MemoryError) or ran_out(error.__cause__)


def release() -> None:
    gc.collect()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()

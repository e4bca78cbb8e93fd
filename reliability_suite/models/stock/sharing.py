"""The networks for which prompts are known to be able to share the keys and values of their start."""

from typing import Any

# These put the image's features in place of its tokens, and leave positions and masks to the decoder.
_WRAPPERS = {"idefics3", "internvl", "llava", "llava_next"}
_DECODERS = {"llama", "mistral", "qwen2", "qwen3"}
_FIXED_ROTATIONS = {"default", "linear", "llama3", "yarn"}  # the others depend on the batch's longest row
_TAKING_ANY_MASK = {"eager", "sdpa"}


def is_plainly_causal(config: Any) -> bool:
    """Whether a token's keys and values depend on nothing but its position and all that precedes it."""
    text = config.get_text_config()
    return (
        config.model_type in _WRAPPERS
        and text.model_type in _DECODERS
        and getattr(text, "is_causal", True)
        and getattr(text, "sliding_window", None) is None
        and text.rope_parameters.get("rope_type") in _FIXED_ROTATIONS
    )


def can_share_prefixes(network: Any) -> bool:
    return (
        type(network).__module__.startswith("transformers.")  # a live subclass may generate in its own way
        and is_plainly_causal(network.config)
        and network.config.get_text_config()._attn_implementation in _TAKING_ANY_MASK
    )

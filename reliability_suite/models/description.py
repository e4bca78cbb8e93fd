"""`[model.diffusion]`: the few facts that make a transformers VLM a diffusion model."""

from typing import Annotated, Literal

from pydantic import Field

from reliability_suite.common.validation import StrictModel
from reliability_suite.sampling.decoding import Count

Token = Annotated[int, Field(ge=0, strict=True)] | Annotated[str, Field(min_length=1)]

TABLE_TO_FILL_IN = """
[model.diffusion]
mask_token = "<mask>"        # its text, or its id
attention = "block"          # in the reply: "block" or "full"
block_length = 4             # as it was trained; for "block" only
prompt_attention = "causal"  # "causal", "block" or "full"
shifted_logits = false       # true if each position predicts the next one"""


class Description(StrictModel):
    """A checkpoint may hold the same table in its config.json, under `diffusion`."""

    mask_token: Token | None = None
    """The text or the id of the token that stands at an undecided position."""
    attention: Literal["full", "block"] | None = None
    """What a position of the reply sees: the `full` reply, or its own `block` and the earlier ones."""
    prompt_attention: Literal["full", "block", "causal"] | None = None
    """What a token of the prompt sees: the `full` prompt, its own `block` and the earlier ones, or the
    earlier tokens (`causal`). By default, as `attention`. If both are `full`, it sees the reply too."""
    finished_attention: Literal["block", "causal"] | None = None
    """What the tokens of a finished block see, once it is cached: all of their `block`, which is the default,
    or only the earlier tokens (`causal`)."""
    block_length: Count | None = None
    """The length of the blocks that the model was trained with."""
    shifted_logits: Annotated[bool, Field(strict=True)] | None = None
    """Whether a position's logits predict the next position. By default, they predict their own."""
    reply_starts_block: Annotated[bool, Field(strict=True)] | None = None
    """Whether the reply starts a new block, which is the default. If not, blocks count from the prompt's
    first token, and the reply fills the one in which the prompt ends."""
    positions: Literal["native", "sequential"] | None = None
    """The position ids: the architecture's `native` ones, which is the default, or 0, 1, 2 and so on even
    for Qwen's image tokens (`sequential`)."""
    end_tokens: Annotated[tuple[Token, ...], Field(min_length=1)] | None = None
    """The tokens whose block is a reply's last. By default, the checkpoint's end-of-sequence tokens."""
    kv_cache: Annotated[bool, Field(strict=True)] | None = None
    """Whether to cache the prompt and finished blocks, which is exact and the default. Turn it off for
    modelling code that has no cache."""

"""The way in for a model that we do not load ourselves: subclass one of these two."""

import time
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from PIL import Image

from reliability_suite.sampling import Decoding, ResolvedDecoding

if TYPE_CHECKING:
    from torch import Tensor

IMPORTED_AT = time.time()  # an adapter's source that is older than this is the source that runs


class Adapter:
    """The abstract base of adapters. Modules among its attributes run in eval mode and are left unchanged.

    A method may be assigned in `__init__`, so a missing one is found on loading, not by `abstractmethod`.
    """

    end_ids: Collection[int]  # a reply's text ends at the first of these
    decoding: Decoding = Decoding()  # the model's defaults
    # False for block diffusion. A MaskedAdapter's canvas then ends with the current block.
    sees_later_blocks: bool = True
    # Set it to a text that changes whenever a reply could, and traces are stored and reused. Under
    # `model.adapter` they are anyway, and it need only cover what lies outside the checkpoint and the code.
    fingerprint: str | None = None

    def encode_image(self, image: Image.Image) -> Any:
        """Whatever the other methods need of an image. It is called once for each."""
        return image

    def decode(self, token_ids: list[int]) -> str:
        """Text, without control tokens."""
        raise NotImplementedError

    def encode(self, text: str) -> list[int]:
        """Token ids, with no control token added. Only DynaHall needs it."""
        raise NotImplementedError


class MaskedAdapter(Adapter):
    """Supply embeddings and logits, and our loop does the rest."""

    mask_id: int

    def embed(self, image: Any, prompt: str) -> "Tensor":
        """The templated prompt [P, H], image included."""
        raise NotImplementedError

    def logits(self, prompts: Sequence["Tensor"], canvas: "Tensor") -> "Tensor":
        """What predicts each position [B, L, V] of the replies so far [B, L]. Prompts differ in length."""
        raise NotImplementedError

    def prefill(self, prompts: Sequence["Tensor"]) -> Any:
        """Optional: read the prompts once, and return a KV cache in any form, for `cached_logits`."""
        raise NotImplementedError

    def cached_logits(self, cache: Any, window: "Tensor") -> "Tensor":
        """As `logits`, for the tokens [B, W] after those in the cache. It must leave the cache as it was."""
        raise NotImplementedError

    def finish_block(self, cache: Any, block: "Tensor") -> None:
        """Optional: add a finished block's tokens [B, N] to the cache. The next window starts after them."""
        raise NotImplementedError


class Report(Protocol):
    def __call__(self, tokens: "Tensor", logits: "Tensor", start: int = 0) -> None:
        """One step: the tokens [N] that it left from position `start` on, and its logits [N, V] there."""


class LoopAdapter(Adapter):
    """Run your own loop and report each step. It is taken to honour only the fields that `decoding` sets."""

    mask_id: int | None = None  # marks a position that has no token yet
    revises: bool = False  # whether a written token can change

    def run(self, image: Any, prompt: str, decoding: ResolvedDecoding, report: Report) -> None:
        """Decode one reply. The global random generators have been seeded."""
        raise NotImplementedError

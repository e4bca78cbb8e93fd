"""A user's adapter, behind the interface of every other model."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Generic, NamedTuple, Self, TypeVar

import torch
from PIL import Image
from torch import Tensor, nn

from reliability_suite.adapters import Adapter, LoopAdapter, MaskedAdapter
from reliability_suite.common.hashing import hash_values
from reliability_suite.common.user_code import wrap_errors
from reliability_suite.errors import ModelError
from reliability_suite.models.checkpoints.checkpoint import Checkpoint
from reliability_suite.models.devices import infer_device
from reliability_suite.models.local import COMMITTING, REVISES, Batch, LocalModel, seed_globally
from reliability_suite.models.options import ModelOptions
from reliability_suite.models.user_code_hash import UserCodeHash
from reliability_suite.sampling import Decoding, Defaults, ResolvedDecoding, Trace
from reliability_suite.sampling.decoding import CAPTION_LENGTH, LOOP_FIELDS, OPTIONAL_FIELDS_OFF
from reliability_suite.sampling.loop import Denoiser, DenoisingLoop, SpecialTokens
from reliability_suite.sampling.observer import Observer
from reliability_suite.sampling.policy import CommitPolicy
from reliability_suite.sampling.text import Detokenizer

Kind = TypeVar("Kind", bound=Adapter)

_LENGTHS = (8, CAPTION_LENGTH)  # of a short answer and a caption
_USUAL_VOCABULARY = 2**17  # it only sizes the loop's chunks


class Origin(NamedTuple):
    """What we had an adapter's factory load."""

    checkpoint: Checkpoint
    factory: str
    code: UserCodeHash
    digest: str | None  # of the code and the load options, if the code that runs is known


class _Adapted(LocalModel, Generic[Kind]):
    records = COMMITTING
    needs: tuple[str, ...]
    usual = Decoding()
    origin: Origin | None = None

    def __init__(self, adapter: Kind, name: str, batch_size: int | None) -> None:
        super().__init__(name, ModelOptions(batch_size=batch_size))
        self.adapter, self.sees_later_blocks = adapter, adapter.sees_later_blocks
        for need in ("end_ids", "decode", *self.needs):
            self._require(need)
        self.options = infer_device(nn.ModuleList(self.modules()), self.options)
        own = adapter.decoding.over(self.usual)
        block = own.block_length or 1
        self.defaults = Defaults(
            *(own.over(Decoding(length=-(-length // block) * block)) for length in _LENGTHS)
        )

    def _defines(self, name: str) -> bool:
        member = getattr(self.adapter, name, None)
        return member is not None and getattr(member, "__module__", None) != Adapter.__module__

    def _require(self, name: str, purpose: str = "") -> None:
        if not self._defines(name):
            raise ModelError(f"the adapter {type(self.adapter).__name__} does not define {name}{purpose}")

    @property
    def fingerprint(self) -> str | None:
        own = type(self.adapter).__qualname__, self.adapter.fingerprint, self.options.dtype
        if origin := self.origin:
            return origin.digest and hash_values(*own, origin.checkpoint.digest, origin.digest)
        return self.adapter.fingerprint and hash_values(*own)

    @property
    def checkpoint_hash(self) -> str | None:
        return self.origin.checkpoint.digest if self.origin and self.origin.digest else None

    @property
    def sources(self) -> list[str]:
        if not self.origin:
            return []
        bases = (f"base {folder.source}" for folder in self.origin.checkpoint.folders[1:])
        return [self.origin.factory, *bases]

    def untrusted(self) -> Self:
        twin = copy.copy(self)
        twin.origin = self.origin and self.origin._replace(digest=None)
        return twin

    def check_unchanged(self) -> None:
        if self.checkpoint_hash and self.origin:
            self.origin.checkpoint.check_unchanged()
            self.origin.code.check_unchanged()

    def token_text(self, token_id: int) -> str:
        return self.adapter.decode([token_id]) or f"<{token_id}>"

    def token_ids(self, text: str) -> Sequence[int]:
        self._require("encode", ", by which DynaHall finds the tokens for yes and no")
        with wrap_errors(f"{self.name}: encode"):
            return self.adapter.encode(text)

    def modules(self) -> list[nn.Module]:
        return [part for part in (self.adapter, *vars(self.adapter).values()) if isinstance(part, nn.Module)]

    def _load(self) -> None:
        self._detokenize = Detokenizer(self.adapter.decode, self.adapter.end_ids)

    def encode_image(self, image: Image.Image) -> Any:
        self.image_encodings += 1
        with wrap_errors(f"{self.name}: encode_image"):
            return self.adapter.encode_image(image.copy())


class _AdapterBatch(Denoiser):
    def __init__(self, adapter: MaskedAdapter, prompts: Sequence[Tensor]) -> None:
        self._adapter, self._prompts = adapter, prompts
        self.sees_later_blocks = adapter.sees_later_blocks

    def states(self, window: Tensor, start: int, rows: Tensor) -> Tensor:
        logits = self._adapter.logits([self._prompts[row] for row in rows.tolist()], window)
        return _checked(logits, window, "logits")


class _CachedBatch(_AdapterBatch):
    """The adapter always gets the whole batch, so that it never has to pick rows out of its cache."""

    def __init__(self, adapter: MaskedAdapter, prompts: Sequence[Tensor], *, keeps_blocks: bool) -> None:
        super().__init__(adapter, prompts)
        self._keeps_blocks = keeps_blocks

    def prefill(self) -> None:
        self._cache = self._adapter.prefill(self._prompts)

    def states(self, window: Tensor, start: int, rows: Tensor) -> Tensor:
        whole = self._with_idle_rows(window, rows)
        return _checked(self._adapter.cached_logits(self._cache, whole), whole, "cached_logits")[rows]

    def finish_block(self, window: Tensor, start: int, rows: Tensor) -> int:
        if not self._keeps_blocks:
            return start
        self._adapter.finish_block(self._cache, self._with_idle_rows(window, rows))
        return start + window.shape[1]

    def _with_idle_rows(self, window: Tensor, rows: Tensor) -> Tensor:
        idle = window.new_full((len(self._prompts), window.shape[1]), self._adapter.mask_id)
        return idle.index_copy_(0, rows, window)


def _checked(logits: Tensor, window: Tensor, method: str) -> Tensor:
    if logits.ndim != 3 or logits.shape[:2] != window.shape:
        shapes = f"{list(logits.shape)} for a canvas of {list(window.shape)}"
        raise ModelError(f"{method} gave {shapes}, not [B, L, V]")
    return logits.to(window.device)


class AdaptedMasked(_Adapted[MaskedAdapter]):
    family = "masked adapter"
    needs = ("mask_id", "embed", "logits")
    usual = Decoding(order="confidence", schedule="even")
    supported_fields = LOOP_FIELDS

    def __init__(self, adapter: MaskedAdapter, name: str, batch_size: int | None) -> None:
        super().__init__(adapter, name, batch_size)
        # The other two names are common, so alone they may be an adapter's own helpers.
        self.caches, self.stops = self._defines("cached_logits") and callable(adapter.cached_logits), True
        if self.caches:
            self._require("prefill", ", which makes the cache for cached_logits")

    def with_and_without_cache(self) -> tuple[Self, Self]:
        """Twins for `check`. They write on past an end token, so that later blocks are compared too."""
        cached, plain = copy.copy(self.load()), copy.copy(self)
        cached.stops = plain.stops = plain.caches = False
        return cached, plain

    def _fixed_fields(self, decoding: ResolvedDecoding) -> Mapping[str, object]:
        return OPTIONAL_FIELDS_OFF

    def _decode(self, batch: Batch) -> list[Trace]:
        adapter, policy = self.adapter, CommitPolicy(batch.decoding)
        ends = tuple(adapter.end_ids) if self.stops else ()
        special = SpecialTokens(_USUAL_VOCABULARY, adapter.mask_id, eos_id=0, end_ids=ends)
        with wrap_errors("its adapter"):
            prompts = [adapter.embed(row.image, row.prompt) for row in batch.rows]
            watch = torch.tensor(batch.watch, dtype=torch.long, device=prompts[0].device)
            denoiser = (
                _CachedBatch(adapter, prompts, keeps_blocks=self._defines("finish_block"))
                if self.caches
                else _AdapterBatch(adapter, prompts)
            )
            loop = DenoisingLoop(denoiser, special, policy, watch)
            return loop.run([row.seed for row in batch.rows]).traces(self._detokenize)


class AdaptedLoop(_Adapted[LoopAdapter]):
    family = "loop adapter"
    needs = ("run",)

    def __init__(self, adapter: LoopAdapter, name: str, batch_size: int | None) -> None:
        super().__init__(adapter, name, batch_size)
        self.supported_fields = frozenset({"length", "seed", *adapter.decoding.given()})
        if adapter.revises:
            self.records, self.why_unrecorded = frozenset({"step_logprobs"}), REVISES

    def _decode(self, batch: Batch) -> list[Trace]:
        adapter, traces = self.adapter, []
        for row in batch.rows:
            observer = Observer(adapter.mask_id, batch.watch, revises=adapter.revises)
            seed_globally(row.seed % 2**63)
            with wrap_errors("its adapter"):
                adapter.run(row.image, row.prompt, batch.decoding, observer)
                traces.append(observer.trace(self._detokenize))
        return traces


def adapted(adapter: MaskedAdapter | LoopAdapter, name: str, batch_size: int | None) -> _Adapted[Any]:
    if isinstance(adapter, MaskedAdapter):
        return AdaptedMasked(adapter, name, batch_size)
    return AdaptedLoop(adapter, name, batch_size)

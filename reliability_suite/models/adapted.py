"""A user's adapter, behind the interface of every other model."""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar

import torch
from PIL import Image
from torch import Tensor, nn

from reliability_suite.adapters import Adapter, LoopAdapter, MaskedAdapter
from reliability_suite.common.hashing import hash_values
from reliability_suite.common.user_code import wrap_errors
from reliability_suite.errors import ModelError
from reliability_suite.models.devices import infer_device
from reliability_suite.models.local import COMMITTING, REVISES, Batch, LocalModel, seed_globally
from reliability_suite.models.options import ModelOptions
from reliability_suite.sampling import Decoding, Defaults, ResolvedDecoding, Trace
from reliability_suite.sampling.decoding import CAPTION_LENGTH, LOOP_FIELDS, OPTIONAL_FIELDS_OFF
from reliability_suite.sampling.loop import Denoiser, DenoisingLoop, SpecialTokens
from reliability_suite.sampling.observer import Observer
from reliability_suite.sampling.policy import CommitPolicy
from reliability_suite.sampling.text import Detokenizer

Kind = TypeVar("Kind", bound=Adapter)

_LENGTHS = (8, CAPTION_LENGTH)  # of a short answer and a caption
_USUAL_VOCABULARY = 2**17  # it only sizes the loop's chunks


class _Adapted(LocalModel, Generic[Kind]):
    records = COMMITTING
    needs: tuple[str, ...]
    usual = Decoding()

    def __init__(self, adapter: Kind, name: str, batch_size: int | None) -> None:
        super().__init__(name, ModelOptions(batch_size=batch_size))
        self.adapter = adapter
        for need in ("end_ids", "decode", *self.needs):
            self._require(need)
        self.options = infer_device(nn.ModuleList(self.modules()), self.options)
        own = adapter.decoding.over(self.usual)
        block = own.block_length or 1
        self.defaults = Defaults(
            *(own.over(Decoding(length=-(-length // block) * block)) for length in _LENGTHS)
        )

    def _require(self, name: str, purpose: str = "") -> None:
        member = getattr(self.adapter, name, None)
        if member is None or getattr(member, "__module__", None) == Adapter.__module__:  # still abstract
            raise ModelError(f"the adapter {type(self.adapter).__name__} does not define {name}{purpose}")

    @property
    def fingerprint(self) -> str | None:
        given = self.adapter.fingerprint
        return given and hash_values(type(self.adapter).__qualname__, given, self.options.dtype)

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
        if logits.ndim != 3 or logits.shape[:2] != window.shape:
            raise ModelError(
                f"logits gave {list(logits.shape)} for a canvas of {list(window.shape)}, not [B, L, V]"
            )
        return logits.to(window.device)


class AdaptedMasked(_Adapted[MaskedAdapter]):
    family = "masked adapter"
    needs = ("mask_id", "embed", "logits")
    usual = Decoding(order="confidence", schedule="even")
    supported_fields = LOOP_FIELDS

    def _fixed_fields(self, decoding: ResolvedDecoding) -> Mapping[str, object]:
        return OPTIONAL_FIELDS_OFF

    def _decode(self, batch: Batch) -> list[Trace]:
        adapter, policy = self.adapter, CommitPolicy(batch.decoding)
        special = SpecialTokens(_USUAL_VOCABULARY, adapter.mask_id, eos_id=0, end_ids=tuple(adapter.end_ids))
        with wrap_errors("its adapter"):
            prompts = [adapter.embed(row.image, row.prompt) for row in batch.rows]
            watch = torch.tensor(batch.watch, dtype=torch.long, device=prompts[0].device)
            loop = DenoisingLoop(_AdapterBatch(adapter, prompts), special, policy, watch)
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

"""A user's adapter, behind the interface of every other model."""

from collections.abc import Iterable, Sequence
from typing import Any, Generic, TypeVar

import torch
from PIL import Image
from torch import Tensor, nn

from reliability_suite.adapters import Adapter, LoopAdapter, MaskedAdapter
from reliability_suite.common.hashing import hash_values
from reliability_suite.common.user_code import wrap_errors
from reliability_suite.errors import ModelError
from reliability_suite.models.base import REVISES, Model, Row, differing
from reliability_suite.models.borrowing import seed_globally
from reliability_suite.models.devices import where_it_lies
from reliability_suite.models.options import ModelOptions
from reliability_suite.sampling import Decoding, Defaults, ResolvedDecoding, Trace
from reliability_suite.sampling.decoding import CAPTION_LENGTH
from reliability_suite.sampling.loop import Alphabet, Denoiser, denoise
from reliability_suite.sampling.observer import Observer
from reliability_suite.sampling.text import Detokenizer

Kind = TypeVar("Kind", bound=Adapter)

_LENGTHS = (8, CAPTION_LENGTH)  # of a short answer and a caption
_USUAL_VOCABULARY = 2**17  # it only sizes the loop's chunks


class _Adapted(Model, Generic[Kind]):
    needs: tuple[str, ...]
    usual = Decoding()

    def __init__(self, adapter: Kind, name: str, batch_size: int | None) -> None:
        super().__init__(name, ModelOptions(batch_size=batch_size))
        self.adapter = adapter
        for need in ("end_ids", "decode", *self.needs):
            self._require(need)
        self.options = where_it_lies(nn.ModuleList(self._modules()), self.options)
        if getattr(adapter, "revises", False):
            self.records, self.why_unrecorded = frozenset({"step_logprobs"}), REVISES
        own = adapter.decoding.over(self.usual)
        block = own.block_length or 1
        self.defaults = Defaults(
            *(own.over(Decoding(length=-(-length // block) * block)) for length in _LENGTHS)
        )

    def _require(self, name: str, purpose: str = "") -> None:
        member = getattr(self.adapter, name, None)
        # A protocol's own methods are inherited, and return None.
        if member is None or getattr(member, "__module__", None) == Adapter.__module__:
            raise ModelError(f"the adapter {type(self.adapter).__name__} does not define {name}{purpose}")

    @property
    def fingerprint(self) -> str | None:
        given = self.adapter.fingerprint
        return given and hash_values(type(self.adapter).__qualname__, given, self.options.dtype)

    def token_text(self, token_id: int) -> str:
        return self.adapter.decode([token_id]) or f"<{token_id}>"

    def _token_ids(self, text: str) -> Sequence[int]:
        self._require("encode", ", by which DynaHall finds the tokens for yes and no")
        with wrap_errors(f"{self.name}: encode"):
            return self.adapter.encode(text)

    def _modules(self) -> list[nn.Module]:
        return [one for one in (self.adapter, *vars(self.adapter).values()) if isinstance(one, nn.Module)]

    def _load(self) -> None:
        self._detokenize = Detokenizer(self.adapter.decode, self.adapter.end_ids)

    def _encode(self, image: Image.Image) -> Any:
        self.image_encodings += 1
        with wrap_errors(f"{self.name}: encode_image"):
            return self.adapter.encode_image(image.copy())


class _AdapterBatch(Denoiser):
    def __init__(self, adapter: MaskedAdapter, prompts: Sequence[Tensor]) -> None:
        self._adapter, self._prompts = adapter, prompts
        self.sees_later_blocks = adapter.sees_later_blocks

    def states(self, canvas: Tensor, rows: Tensor) -> Tensor:
        logits = self._adapter.logits([self._prompts[row] for row in rows.tolist()], canvas)
        if logits.ndim != 3 or logits.shape[:2] != canvas.shape:
            raise ModelError(
                f"logits gave {list(logits.shape)} for a canvas of {list(canvas.shape)}, not [B, L, V]"
            )
        return logits.to(canvas.device)

    def head(self, states: Tensor) -> Tensor:
        return states


class AdaptedMasked(_Adapted[MaskedAdapter]):
    family = "masked adapter"
    needs = ("mask_id", "embed", "logits")
    usual = Decoding(order="confidence", schedule="even")

    def _unhonoured(self, decoding: Decoding, resolved: ResolvedDecoding) -> Iterable[str]:
        return differing(resolved, prefix_cache=False, pipeline=None, stop=(), eos_penalty=0)

    def _decode(self, rows: Sequence[Row], decoding: ResolvedDecoding, watch: Sequence[int]) -> list[Trace]:
        adapter = self.adapter
        alphabet = Alphabet(_USUAL_VOCABULARY, adapter.mask_id, eos_id=0, end_ids=tuple(adapter.end_ids))
        with wrap_errors("its adapter"):
            prompts = [adapter.embed(row.image, row.prompt) for row in rows]
            watched = torch.tensor(watch, dtype=torch.long, device=prompts[0].device)
            record = denoise(
                _AdapterBatch(adapter, prompts), alphabet, decoding, [row.seed for row in rows], watched
            )
            return record.traces(self._detokenize)


class AdaptedLoop(_Adapted[LoopAdapter]):
    family = "loop adapter"
    needs = ("run",)

    def _unhonoured(self, decoding: Decoding, resolved: ResolvedDecoding) -> Iterable[str]:
        return [
            name
            for name in decoding.given()
            if name not in ("length", "seed", *self.adapter.decoding.given())
        ]

    def _decode(self, rows: Sequence[Row], decoding: ResolvedDecoding, watch: Sequence[int]) -> list[Trace]:
        adapter, traces = self.adapter, []
        for row in rows:
            observer = Observer(adapter.mask_id, watch, revises=adapter.revises)
            seed_globally(row.seed % 2**63)
            with wrap_errors("its adapter"):
                adapter.run(row.image, row.prompt, decoding, observer)
                traces.append(observer.trace(self._detokenize))
        return traces


def adapted(adapter: object, name: str, batch_size: int | None) -> Model | None:
    kinds: dict[type, type[_Adapted[Any]]] = {MaskedAdapter: AdaptedMasked, LoopAdapter: AdaptedLoop}
    kind = next((kinds[base] for base in type(adapter).__mro__ if base in kinds), None)
    return kind(adapter, name, batch_size) if kind else None

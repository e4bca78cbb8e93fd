"""DiffusionGemma, observed while transformers runs it. It has no mask, and revises its tokens."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from torch import Tensor

from reliability_suite.models.base import REVISES, Row
from reliability_suite.models.borrowing import seed_globally
from reliability_suite.models.checkpoints.folder import read_json
from reliability_suite.models.stock.gemma_processor import GemmaProcessor
from reliability_suite.models.stock.model import StockModel
from reliability_suite.sampling import Decoding, Defaults, ResolvedDecoding, Trace
from reliability_suite.sampling.observer import Observer
from reliability_suite.sampling.text import Detokenizer

_STEPS = 48  # transformers' default
_THOUGHT = ("<|channel>", "<channel|>")


class _Onlooker:
    """A logits processor that changes nothing. It runs before the temperature."""

    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._prompt_length = 0

    def __call__(self, input_ids: Tensor, scores: Tensor, cur_step: Tensor) -> Tensor:
        self._prompt_length = self._prompt_length or input_ids.shape[1]  # each finished canvas adds to it
        self._observer(scores[0].argmax(-1), scores[0], start=input_ids.shape[1] - self._prompt_length)
        return scores


class DiffusionGemma(StockModel):
    family = "DiffusionGemma"
    records = frozenset({"step_logprobs"})
    why_unrecorded = REVISES

    @classmethod
    def recognises(cls, config: Mapping[str, Any]) -> bool:
        return config.get("model_type") == "diffusion_gemma"

    def _prepare(self) -> None:
        super()._prepare()
        stored = self.checkpoint.find("generation_config.json")
        steps = (read_json(stored).get("max_denoising_steps") if stored else None) or _STEPS
        self.defaults = Defaults.of(Decoding(steps=steps), short_length=self.config.canvas_length)

    def _load_processor(self) -> GemmaProcessor:
        return GemmaProcessor(self.checkpoint, self.config)

    def _unhonoured(self, decoding: Decoding, resolved: ResolvedDecoding) -> Iterable[str]:
        return [name for name in decoding.given() if name not in ("length", "steps", "seed")]

    def _decode(self, rows: Sequence[Row], decoding: ResolvedDecoding, watch: Sequence[int]) -> list[Trace]:
        # One at a time, since the rows of a batch would share the global generator.
        return [self._decode_one(row, decoding, watch) for row in rows]

    def _decode_one(self, row: Row, decoding: ResolvedDecoding, watch: Sequence[int]) -> Trace:
        from transformers import LogitsProcessorList

        observer = Observer(None, watch, revises=True)
        seed_globally(decoding.seed)
        (ids,) = self._generate(
            [row.image],
            [row.prompt],
            max_new_tokens=decoding.length,
            max_length=None,  # which would otherwise overrule a length of 256
            max_denoising_steps=decoding.steps,
            logits_processor=LogitsProcessorList([_Onlooker(observer)]),
        )
        return observer.trace(Detokenizer(self._text, self.end_ids), ids[: decoding.length].tolist())

    def _text(self, ids: list[int]) -> str:
        """Without the thought channel, which may open a reply even when thinking is off."""
        opens, closes = (self._controls.ids.get(token) for token in _THOUGHT)
        spoken, thinking = [], False
        for token in ids:
            thinking = token == opens or (thinking and token != closes)
            spoken += [] if thinking else [token]
        return super()._text(spoken)

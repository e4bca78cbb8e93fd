"""DiffusionGemma, observed while transformers runs it. It has no mask, and revises its tokens."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from reliability_suite.errors import ModelError
from reliability_suite.models.chat import processor_template
from reliability_suite.models.checkpoints.checkpoint import Checkpoint
from reliability_suite.models.checkpoints.folder import read_json
from reliability_suite.models.hf.model import HFModel
from reliability_suite.models.hf.processor import load_tokenizer
from reliability_suite.models.hf.remote_code import PROCESSOR_FILES
from reliability_suite.models.local import REVISES, Batch, Row, seed_globally
from reliability_suite.sampling import Decoding, Defaults, ResolvedDecoding, Trace
from reliability_suite.sampling.observer import Observer
from reliability_suite.sampling.text import Detokenizer

_STEPS = 48  # transformers' default
_THOUGHT = ("<|channel>", "<channel|>")


class GemmaProcessor:
    """Gemma4Processor for one image and a text. That class insists on audio, video and torchvision."""

    def __init__(self, checkpoint: Checkpoint, config: Any) -> None:
        from transformers import Gemma4ImageProcessorPil

        self._config = config
        self.tokenizer = load_tokenizer(checkpoint)
        folder = checkpoint.locate(*PROCESSOR_FILES).parent
        self.image_processor = Gemma4ImageProcessorPil.from_pretrained(folder)
        self.chat_template = processor_template(checkpoint) or self.tokenizer.chat_template
        if not self.chat_template:
            raise ModelError(f"{checkpoint.folder} has no chat template")

    def apply_chat_template(self, turns: list[dict[str, Any]], **options: Any) -> str:
        return self.tokenizer.apply_chat_template(turns, chat_template=self.chat_template, **options)

    def __call__(
        self,
        text: list[str],
        images: list[list[Image.Image]],
        add_special_tokens: bool,
        padding: bool,
        **options: Any,
    ) -> Any:
        (prompt,), config = text, self._config
        ids = self.tokenizer.encode(prompt, add_special_tokens=add_special_tokens)
        if (slots := ids.count(config.image_token_id)) != 1:
            raise ModelError(f"its chat template gives {slots} image placeholders for one image")
        inputs, slot = self.image_processor(images, **options), ids.index(config.image_token_id)
        (count,) = inputs.pop("num_soft_tokens_per_image")
        image_ids = [config.image_token_id] * int(count)
        ids[slot : slot + 1] = [config.boi_token_id, *image_ids, config.eoi_token_id]
        inputs["input_ids"] = torch.tensor([ids])
        # Without these, the image is silently attended causally.
        inputs["mm_token_type_ids"] = (inputs["input_ids"] == config.image_token_id).long()
        return inputs


class _StepReporter:
    """A logits processor that changes nothing. It runs before the temperature."""

    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._prompt_length = 0

    def __call__(self, input_ids: Tensor, scores: Tensor, cur_step: Tensor) -> Tensor:
        self._prompt_length = self._prompt_length or input_ids.shape[1]  # each finished canvas adds to it
        self._observer(scores[0].argmax(-1), scores[0], start=input_ids.shape[1] - self._prompt_length)
        return scores


class DiffusionGemma(HFModel):
    family = "DiffusionGemma"
    supported_fields = frozenset({"length", "steps", "seed"})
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

    def _decode(self, batch: Batch) -> list[Trace]:
        # One at a time, since the rows of a batch would share the global generator.
        return [self._decode_one(row, batch.decoding, batch.watch) for row in batch.rows]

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
            logits_processor=LogitsProcessorList([_StepReporter(observer)]),
        )
        return observer.trace(Detokenizer(self._reply_text, self.end_ids), ids[: decoding.length].tolist())

    def _reply_text(self, ids: list[int]) -> str:
        """Without the thought channel, which may open a reply even when thinking is off."""
        opens, closes = (self._controls.ids.get(token) for token in _THOUGHT)
        spoken, thinking = [], False
        for token in ids:
            thinking = token == opens or (thinking and token != closes)
            spoken += [] if thinking else [token]
        return super()._reply_text(spoken)

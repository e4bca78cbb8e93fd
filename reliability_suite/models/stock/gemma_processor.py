"""What Gemma4Processor does with one image and a text. That class insists on audio, video and torchvision."""

from typing import Any

import torch
from PIL import Image

from reliability_suite.errors import ModelError
from reliability_suite.models.chat import processor_template
from reliability_suite.models.checkpoints.checkpoint import Checkpoint
from reliability_suite.models.stock.processor import PROCESSOR_FILES, load_tokenizer


class GemmaProcessor:
    def __init__(self, checkpoint: Checkpoint, config: Any) -> None:
        from transformers import Gemma4ImageProcessorPil

        self._config = config
        self.tokenizer = load_tokenizer(checkpoint)
        self.image_processor = Gemma4ImageProcessorPil.from_pretrained(
            checkpoint.locate(*PROCESSOR_FILES).parent
        )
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
        ids[slot : slot + 1] = [
            config.boi_token_id,
            *[config.image_token_id] * int(count),
            config.eoi_token_id,
        ]
        inputs["input_ids"] = torch.tensor([ids])
        # Without these, the image is silently attended causally.
        inputs["mm_token_type_ids"] = (inputs["input_ids"] == config.image_token_id).long()
        return inputs

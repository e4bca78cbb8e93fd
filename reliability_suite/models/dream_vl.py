"""Dream-VL: Qwen2-VL's tower and a projector in front of Dream, whose logits are shifted by one."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from PIL import Image
from pydantic import ValidationError
from torch import Tensor, nn
from torch.nn import functional

from reliability_suite.errors import ModelError, SettingsError
from reliability_suite.models.chat import ChatTokenizer
from reliability_suite.models.decoder import DecoderConfig
from reliability_suite.models.masked import MaskedModel, MaskedNetwork, Prompt
from reliability_suite.models.qwen_images import QwenImageProcessor
from reliability_suite.models.qwen_tower import QwenTower, TowerConfig
from reliability_suite.sampling import Decoding, Task
from reliability_suite.sampling.loop import Alphabet
from reliability_suite.validation import explain

# The authors' sampler cuts to the top 50 even at temperature 0, which changes the order of commits.
_AUTHORS = Decoding(order="confidence", schedule="timestep", top_k=50)


class DreamVLConfig(DecoderConfig):
    qkv_bias: bool = True
    vision_config: TowerConfig = TowerConfig()
    projector_hidden_act: Literal["gelu"] = "gelu"
    max_position_embeddings: int = 131072
    mask_token_id: int = 151666
    eos_token_id: int = 151643
    image_token_id: int = 151655
    vision_start_token_id: int = 151652


class ImageTokens(NamedTuple):
    embeddings: Tensor  # [rows * columns, H]
    rows: int
    columns: int


class Projector(nn.Module):
    def __init__(self, config: DreamVLConfig) -> None:
        super().__init__()
        self.linear_1 = nn.Linear(config.vision_config.hidden_size, config.hidden_size)
        self.linear_2 = nn.Linear(config.hidden_size, config.hidden_size)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear_2(functional.gelu(self.linear_1(x)))


class DreamVLNetwork(MaskedNetwork):
    def __init__(self, config: DreamVLConfig) -> None:
        super().__init__(config)
        self.visual = QwenTower(config.vision_config)
        self.projector = Projector(config)


class DreamVL(MaskedModel):
    family = "Dream-VL"
    shifted_logits = True
    defaults: ClassVar[Mapping[Task, Decoding]] = {
        "short_answer": Decoding(length=8).over(_AUTHORS),
        "caption": Decoding(length=128).over(_AUTHORS),
    }

    network: DreamVLNetwork

    @classmethod
    def recognises(cls, config: Mapping[str, Any]) -> bool:
        return config.get("model_type") == "dream-vl" or config.get("architectures") == ["DreamVLModel"]

    def _build(self) -> None:
        from transformers import Qwen2Tokenizer

        self.config = config = self.checkpoint.parse("config.json", DreamVLConfig)
        self.processor = self._image_processor()
        self.tokenizer = ChatTokenizer(self.checkpoint, Qwen2Tokenizer)
        self.alphabet = Alphabet(config.vocab_size, config.mask_token_id, config.eos_token_id)
        self.end_ids = {self.tokenizer.control_id(token) for token in ("<|im_end|>", "<|endoftext|>")}
        self.network = DreamVLNetwork(config)

    def _image_processor(self) -> QwenImageProcessor:
        stored = self.checkpoint.parse("preprocessor_config.json", QwenImageProcessor)
        try:
            return QwenImageProcessor(**stored.model_dump() | self.options.processor)
        except ValidationError as error:
            raise SettingsError(f"model.processor: {explain(error)}") from None

    def _encode(self, image: Image.Image) -> ImageTokens:
        patches, (rows, columns) = self.processor(image)
        merged = self.network.visual(patches[None].to(self.device, self.dtype), (rows, columns))[0]
        self.image_encodings += 1
        merge = self.processor.merge_size
        return ImageTokens(self.network.projector(merged), rows // merge, columns // merge)

    def _prompt(self, image: ImageTokens, text: str) -> Prompt:
        ids = self.tokenizer.prompt_ids(text, self.options.system_prompt)
        if (slots := ids.count(self.config.image_token_id)) != 1:
            raise ModelError(f"its chat template gives {slots} image placeholders for one image")
        slot = ids.index(self.config.image_token_id)
        words = self.network.model.embed_tokens(torch.tensor(ids, device=self.device))
        embeddings = torch.cat([words[:slot], image.embeddings, words[slot + 1 :]])

        positions = torch.arange(len(embeddings))[:, None].repeat(1, 3)
        if slot and ids[slot - 1] == self.config.vision_start_token_id:
            # Only a marked image is laid out in two dimensions; otherwise its tokens count as text.
            count = len(image.embeddings)
            cells = torch.cartesian_prod(
                torch.arange(1), torch.arange(image.rows), torch.arange(image.columns)
            )
            positions[slot : slot + count] = slot + cells
            positions[slot + count :] -= count - max(image.rows, image.columns)
        return Prompt(embeddings, positions)

"""Dream-VL: Qwen2-VL's tower and a projector in front of Dream, whose logits are shifted by one."""

from typing import ClassVar, Literal

import torch
from PIL import Image
from torch import Tensor, nn

from reliability_suite.errors import ModelError
from reliability_suite.models.base import IMAGE
from reliability_suite.models.chat import conversation, fill_template
from reliability_suite.models.checkpoints.weights import Weights
from reliability_suite.models.masked import ImageTokens, MaskedConfig, MaskedModel, MaskedNetwork
from reliability_suite.models.vision.common import named_sequence
from reliability_suite.models.vision.qwen import AnyTowerConfig, QwenImageProcessor, QwenTower, TowerConfig
from reliability_suite.sampling import Decoding, Defaults

# The authors' sampler cuts to the top 50 even at temperature 0, which changes the order of commits.
DREAM_SAMPLER = Decoding(order="confidence", schedule="timestep", top_k=50)


class DreamConfig(MaskedConfig):
    qkv_bias: bool = True
    max_position_embeddings: int = 131072
    mask_token_id: int = 151666
    eos_token_id: int = 151643


class QwenVisionConfig(DreamConfig):
    vision_config: AnyTowerConfig
    image_token_id: int = 151655
    vision_start_token_id: int = 151652


class DreamVLConfig(QwenVisionConfig):
    vision_config: TowerConfig = TowerConfig()
    projector_hidden_act: Literal["gelu"] = "gelu"


class DreamVLNetwork(MaskedNetwork):
    def __init__(self, config: QwenVisionConfig, activation: type[nn.Module] = nn.GELU) -> None:
        super().__init__(config)
        tower, width = config.vision_config, config.hidden_size
        self.visual = QwenTower(tower)
        first, second = nn.Linear(tower.output_size, width), nn.Linear(width, width)
        self.projector = named_sequence(linear_1=first, activation=activation(), linear_2=second)


class DreamVL(MaskedModel):
    family = "Dream-VL"
    model_types = ("dream-vl",)
    classes = ("DreamVLModel",)
    shifted_logits = True
    defaults = Defaults.of(DREAM_SAMPLER, short_length=8)
    config_class: ClassVar[type[QwenVisionConfig]] = DreamVLConfig
    tokenizer_class = "Qwen2Tokenizer"

    config: QwenVisionConfig
    network: DreamVLNetwork

    def _prepare(self) -> None:
        super()._prepare()
        ends = tuple(map(self.tokenizer.control_id, ("<|im_end|>", "<|endoftext|>")))
        self.special_tokens = self.special_tokens._replace(end_ids=ends)
        self.image_ids = (IMAGE, self.config.image_token_id)

        path = self.checkpoint.locate("preprocessor_config.json")
        self.processor = processor = self._image_settings(path, QwenImageProcessor)
        tower = self.config.vision_config
        cuts = (processor.patch_size, processor.merge_size, processor.temporal_patch_size)
        if cuts != (tower.patch_size, tower.spatial_merge_size, tower.temporal_patch_size):
            raise ModelError(f"the patch and merge sizes in {path} are not those of the tower in config.json")

    def _build(self, weights: Weights) -> DreamVLNetwork:
        return DreamVLNetwork(self.config)

    def prompt_ids(self, prompt: str) -> list[int]:
        tokenizer, system = self.tokenizer, self.options.system_prompt
        if self.options.template is None:
            text = tokenizer.chat(conversation(tokenizer.escape(prompt), system and tokenizer.escape(system)))
        else:
            slot = self.token_text(self.config.image_token_id)
            text = fill_template(self.options.template, image=slot, prompt=tokenizer.escape(prompt))
        return [IMAGE if token in self.image_ids else token for token in tokenizer.encode(text)]

    def count_image_tokens(self, width: int, height: int) -> int:
        return self.processor.count_tokens(width, height)

    def _embed_image(self, image: Image.Image) -> ImageTokens:
        patches, (rows, columns) = self.processor(image)
        merged = self.network.visual(patches[None].to(self.device, self.dtype), (rows, columns))[0]
        merge = self.processor.merge_size
        return ImageTokens(self.network.projector(merged), (rows // merge, columns // merge))

    def _positions(self, ids: list[int], image: ImageTokens) -> Tensor:
        """Only a marked image is laid out in two dimensions; otherwise its tokens count as text."""
        positions, slot, count = super()._positions(ids, image), ids.index(IMAGE), len(image.embeddings)
        if image.grid and slot and ids[slot - 1] == self.config.vision_start_token_id:
            positions[slot : slot + count] = slot + torch.cartesian_prod(*map(torch.arange, (1, *image.grid)))
            positions[slot + count :] -= count - max(image.grid)
        return positions

"""What LLaDA-V and LaViDa take from LLaVA: SigLIP on tiles, a projector, and the way a prompt is split."""

from typing import ClassVar, Literal

import torch
from PIL import Image
from pydantic import BaseModel, PositiveInt
from torch import nn
from torch.nn import functional

from reliability_suite.errors import ModelError
from reliability_suite.models.base import IMAGE
from reliability_suite.models.chat import fill_template
from reliability_suite.models.checkpoints.checkpoint import parse
from reliability_suite.models.checkpoints.weights import Weights
from reliability_suite.models.decoder import DecoderConfig
from reliability_suite.models.masked import ImageTokens, MaskedModel, MaskedNetwork
from reliability_suite.models.prompt_batch import Prompt
from reliability_suite.models.vision import siglip
from reliability_suite.models.vision.common import signed_pixels
from reliability_suite.models.vision.tiling import Tiling

_SYSTEM_PROMPT = (
    "You are a helpful language and vision assistant. You are able to understand the visual content that the "
    "user provides, and assist the user with a variety of tasks using natural language."
)
_SLOT = "\U0010fffc"  # a private-use character, so that a typed <image> stays text
_TOWER = "model.vision_tower.vision_tower.vision_model."


class _VisionConfig(BaseModel):
    mm_projector_type: Literal["mlp2x_gelu"]
    mm_resampler_type: None = None
    mm_use_im_start_end: Literal[False] = False
    tokenizer_model_max_length: PositiveInt | None = None


class LlavaNetwork(MaskedNetwork):
    def __init__(self, config: DecoderConfig, sizes: siglip.SiglipSizes, *, tiled: bool = True) -> None:
        super().__init__(config)
        width = config.hidden_size
        self.tower = siglip.SiglipTower(sizes)
        self.mm_projector = nn.Sequential(nn.Linear(sizes.width, width), nn.GELU(), nn.Linear(width, width))
        self.image_newline = nn.Parameter(torch.empty(width)) if tiled else None


class Llava(MaskedModel):
    unused_weights = (f"{_TOWER}post_layernorm.",)
    tokens_per_side: ClassVar[int] = siglip.PATCHES_PER_SIDE

    network: LlavaNetwork

    @staticmethod
    def stored_key(key: str) -> str:
        if key.startswith("tower."):
            return _TOWER + key.removeprefix("tower.")
        return f"model.{key}" if key.startswith(("mm_projector.", "image_newline")) else key

    def _prepare(self) -> None:
        super()._prepare()
        self._longest_prompt = parse(self.checkpoint.config_file, _VisionConfig).tokenizer_model_max_length
        self.tiling = self._image_settings(self.checkpoint.config_file, Tiling)

    def _build(self, weights: Weights) -> LlavaNetwork:
        first_layer = _TOWER + "encoder.layers.{}.mlp.fc1.weight"
        inner_width, width = weights.shape(first_layer.format(0))
        if width % siglip.HEADS:
            raise ModelError(f"the vision tower of {self.name}, {width} wide, is not SigLIP's")
        sizes = siglip.SiglipSizes(width, inner_width, weights.count(first_layer))
        return LlavaNetwork(self.config, sizes, tiled=self.tiling.mm_patch_merge_type != "flat")

    def prompt_ids(self, prompt: str) -> list[int]:
        tokenizer, options = self.tokenizer, self.options
        prompt = tokenizer.escape(prompt.replace(_SLOT, ""))
        if options.template is None:
            system = _SYSTEM_PROMPT if options.system_prompt is None else options.system_prompt
            turns = {"system": tokenizer.escape(system), "user": f"{_SLOT}\n{prompt}"}
            text = tokenizer.chat([{"role": role, "content": content} for role, content in turns.items()])
        else:
            text = fill_template(options.template, image=_SLOT, prompt=prompt)
        ids, *rest = map(tokenizer.encode, text.split(_SLOT))
        # If the first part starts with BOS, the authors take all to, and lose the newline after the image.
        lost = int(options.template is None and ids[:1] == [tokenizer.bos_id])
        return ids + [token for part in rest for token in (IMAGE, *part[lost:])]

    def _prompt(self, image: ImageTokens, text: str, reply_length: int) -> Prompt:
        prompt = super()._prompt(image, text, reply_length)
        if self._longest_prompt and len(prompt.embeddings) > self._longest_prompt:
            raise ModelError(
                f"a prompt has {len(prompt.embeddings)} tokens, {len(image.embeddings)} of them the image's, "
                f"and the authors' code would cut it at {self._longest_prompt}; to read it whole, raise "
                f"tokenizer_model_max_length in {self.checkpoint.config_file}"
            )
        return prompt

    def count_image_tokens(self, width: int, height: int) -> int:
        return self.tiling.count_tokens((width, height), self.tokens_per_side)

    def _embed_image(self, image: Image.Image) -> ImageTokens:
        views = torch.stack([signed_pixels(view) for view in self.tiling.views(image)])
        features = self.network.mm_projector(self.network.tower(views.to(self.device, self.dtype)))
        maps = features.mT.unflatten(2, (siglip.PATCHES_PER_SIDE, -1))
        if self.tokens_per_side != siglip.PATCHES_PER_SIDE:
            maps = functional.interpolate(maps, self.tokens_per_side, mode="bilinear")
        return ImageTokens(self.tiling.stitch(maps, image.size, self.network.image_newline))

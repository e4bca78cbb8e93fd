"""MMaDA: LLaDA with a larger vocabulary, to which a separate network hands the image as token ids."""

from collections.abc import Mapping
from typing import Any

import torch
from PIL import Image
from tokenizers import Tokenizer

from reliability_suite.errors import ModelError, SettingsError
from reliability_suite.models.base import IMAGE
from reliability_suite.models.chat import fill_template
from reliability_suite.models.checkpoints.folder import Folder
from reliability_suite.models.checkpoints.state_dict import load_state_dict
from reliability_suite.models.checkpoints.weights import Weights
from reliability_suite.models.families.llada import LladaConfig, llada_key
from reliability_suite.models.masked import ImageTokens, MaskedModel, MaskedNetwork
from reliability_suite.models.options import MMADA_DEFAULTS
from reliability_suite.models.vision import magvit
from reliability_suite.sampling import Decoding, Defaults

_AUTHORS = Decoding(order="confidence", schedule="even")
_IMAGE_TOKENIZER = "showlab/magvitv2"
_TEXT_TOKENS = 126349
# The authors' names for these are not in the tokenizer.
_UNDERSTAND, _IMAGE_START, _IMAGE_END = 126089, 126084, 126085
_QUESTION = "<|startoftext|><|start_header_id|>user<|end_header_id|>\n{prompt}"
_ANSWER = "<|start_header_id|>assistant<|end_header_id|>\n"
_TEMPLATES = {"chat": f"{_QUESTION}<|eot_id|>{_ANSWER}", "evalkit": f"{_QUESTION}<eot_id>{_ANSWER}"}


class Mmada(MaskedModel):
    family = "MMaDA"
    model_types = ("mmada", "llada")
    classes = ("MMadaModelLM", "LLaDAModelLM")
    accepts = frozenset({"template", "steering", "image_tokenizer", "resolution", "fit"})
    config_class = LladaConfig
    defaults = Defaults.of(_AUTHORS, short_length=2)
    stored_key = staticmethod(llada_key)

    @classmethod
    def recognises(cls, config: Mapping[str, Any]) -> bool:
        names_codes = {"codebook_size", "llm_vocab_size"} <= config.keys()
        has_codes = names_codes or config.get("embedding_size") == 134656
        return config.get("model_type") == "mmada" or (config.get("model_type") == "llada" and has_codes)

    def _prepare(self) -> None:
        super()._prepare()  # the authors keep what follows an end token, so there are no `end_ids`
        tokenizer = self.tokenizer
        if tokenizer.size < _TEXT_TOKENS:
            raise ModelError(
                f"the tokenizer in {tokenizer.folder} has {tokenizer.size} tokens, not MMaDA's "
                f"{_TEXT_TOKENS}; image ids start where it ends"
            )
        if tokenizer.size > _TEXT_TOKENS:
            self._check_tokens_were_added()
        self._codes = range(tokenizer.size, tokenizer.size + 2**magvit.BITS)
        self.image_ids = {IMAGE, *self._codes}

        options = self.options
        chosen = MMADA_DEFAULTS | options.model_dump(exclude_none=True)
        self._template, self._side, self._fit = chosen["template"], chosen["resolution"], chosen["fit"]
        self._text = _TEMPLATES.get(self._template, self._template)
        if "{prompt}" not in self._text or "{image}" in self._text:
            raise SettingsError(
                "model.template must be 'chat', 'evalkit' or the text after the image, with {prompt}"
            )
        beside = self.checkpoint.find("magvitv2/config.json", "magvitv2/pytorch_model.safetensors")
        source = options.image_tokenizer or (str(beside.parent) if beside else _IMAGE_TOKENIZER)
        self._encoder_folder = folder = Folder(source)
        if not folder.shards:
            raise folder.without_weights()
        self.checkpoint.auxiliary_models.append(folder)

    def _check_tokens_were_added(self) -> None:
        """A fine-tune's new tokens move the image ids, as in training. Stray ones must not."""
        tokenizer = self.tokenizer
        path = tokenizer.folder / "tokenizer.json"
        saved = Tokenizer.from_file(str(path)).get_vocab().values() if path.is_file() else [tokenizer.size]
        if max(saved) + 1 < tokenizer.size:
            stray = tokenizer.decode([max(saved) + 1], keep_controls=True)
            raise ModelError(
                f"the tokenizer's settings in {tokenizer.folder} name tokens that {path.name} lacks, such as "
                f"{stray}, which would move the image ids from {max(saved) + 1} to {tokenizer.size}; use the "
                "tokenizer files that training saved"
            )

    def _build(self, weights: Weights) -> MaskedNetwork:
        if self._codes.stop > (rows := self.special_tokens.vocab_size):
            raise ModelError(f"{self.name} has {rows} embeddings, but its image ids reach {self._codes[-1]}")
        return MaskedNetwork(self.config)

    def _load(self) -> None:
        weights = Weights.of([self._encoder_folder])
        unit = "encoder.down.{}.block.{}.conv1.weight"
        levels = [
            [weights.shape(unit.format(level, j))[0] for j in range(weights.count(unit.format(level, "{}")))]
            for level in range(weights.count(unit.format("{}", 0)))
        ]
        if 2 ** (len(levels) - 1) != magvit.CELL:
            raise ModelError(f"{weights.name} is not MAGVIT-v2: its encoder has {len(levels)} levels")
        with torch.device("meta"):
            self.encoder = magvit.MagvitEncoder(weights.shape("encoder.conv_in.weight")[0], levels)

        def place(key: str, tensor: torch.Tensor) -> torch.Tensor:
            return tensor.to(self.device, torch.float32, copy=True)  # any rounding would change codes

        load_state_dict(self.encoder, weights, str, place, ("decoder.", "quantize."))
        super()._load()

    def prompt_ids(self, prompt: str) -> list[int]:
        prompt = self.tokenizer.escape(prompt.strip() if self._template == "chat" else prompt)
        text = fill_template(self._text, prompt=prompt)
        return [_UNDERSTAND, _IMAGE_START, IMAGE, _IMAGE_END, *self.tokenizer.encode(text)]

    def count_image_tokens(self, width: int, height: int) -> int:
        return (self._side // magvit.CELL) ** 2

    def image_codes(self, image: Image.Image) -> list[int]:
        pixels = magvit.squared(image, self._side, self._fit)
        with torch.autocast(self.device.type, enabled=False):
            return (self.load().encoder(pixels.to(self.device)) + self._codes.start).tolist()

    def _embed_image(self, image: Image.Image) -> ImageTokens:
        codes = torch.tensor(self.image_codes(image), device=self.device)
        return ImageTokens(self.network.model.embed_tokens(codes))

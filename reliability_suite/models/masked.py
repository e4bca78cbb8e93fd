"""What the families on our own decoder share: loading it, and a prompt of embeddings."""

import re
from abc import abstractmethod
from collections.abc import Container, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

import torch
from PIL import Image
from pydantic import ValidationError
from torch import Tensor, nn

from reliability_suite.common.validation import explain
from reliability_suite.errors import ModelError, SettingsError
from reliability_suite.models import device_map
from reliability_suite.models.base import IMAGE, Rendered
from reliability_suite.models.chat import ChatTokenizer
from reliability_suite.models.checkpoints.checkpoint import Checkpoint, Parsed, parse
from reliability_suite.models.checkpoints.folder import read_json
from reliability_suite.models.checkpoints.live import live_weights
from reliability_suite.models.checkpoints.state_dict import load_state_dict
from reliability_suite.models.checkpoints.weights import Weights
from reliability_suite.models.decoder import Decoder, DecoderConfig, DecoderSizes
from reliability_suite.models.denoising import DenoisingModel
from reliability_suite.models.local import Row
from reliability_suite.models.memory import token_budget
from reliability_suite.models.options import ModelOptions
from reliability_suite.models.prompt_batch import Prompt, PromptBatch
from reliability_suite.models.scheduler import Request
from reliability_suite.models.stored import check_context
from reliability_suite.sampling import ResolvedDecoding
from reliability_suite.sampling.decoding import LOOP_FIELDS
from reliability_suite.sampling.loop import SpecialTokens

_PROMPTS_REMEMBERED = 4096
_LAYER = re.compile(r"model\.layers\.(\d+)\.")


class MaskedConfig(DecoderConfig):
    mask_token_id: int
    eos_token_id: int


class ImageTokens(NamedTuple):
    embeddings: Tensor  # [N, H]
    grid: tuple[int, int] | None = None  # rows and columns, where positions have two dimensions


class MaskedNetwork(nn.Module):
    """The language model. A family adds its vision front end."""

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        self.model = Decoder(config)
        self.lm_head = nn.Linear(config.hidden_size, config.vocab_size, bias=False)


class MaskedModel(DenoisingModel):
    supported_fields = LOOP_FIELDS | {"eos_penalty"}
    usual_batch_size = 256

    config_class: ClassVar[type[MaskedConfig]]
    tokenizer_class: ClassVar[str] = "PreTrainedTokenizerFast"  # in transformers
    shifted_logits: ClassVar[bool] = False  # whether the state before a position predicts it
    cached_batch: ClassVar[type[PromptBatch]]  # for a family that supports `prefix_cache`
    banned_ids: ClassVar[tuple[int, ...]] = ()
    unused_weights: ClassVar[tuple[str, ...]] = ()

    image_ids: Container[int] = (IMAGE,)
    network: MaskedNetwork

    def __init__(self, checkpoint: Checkpoint, options: ModelOptions, live: nn.Module | None = None) -> None:
        super().__init__(checkpoint, options, live)
        self._known_ids: dict[str, list[int]] = {}

    @property
    def sizes(self) -> DecoderSizes:
        return self.config

    def _prepare(self) -> None:
        self.config = config = parse(self.checkpoint.config_file, self.config_class)
        self.tokenizer = ChatTokenizer(self.checkpoint, self.tokenizer_class)
        self.special_tokens = SpecialTokens(config.vocab_size, config.mask_token_id, config.eos_token_id)

    @abstractmethod
    def _build(self, weights: Weights) -> MaskedNetwork:
        """The network for `self.config`, with the sizes that only the weights tell."""

    @abstractmethod
    def prompt_ids(self, prompt: str) -> list[int]:
        """The templated prompt, with IMAGE where the image goes."""

    @abstractmethod
    def count_image_tokens(self, width: int, height: int) -> int: ...

    @abstractmethod
    def _embed_image(self, image: Image.Image) -> ImageTokens: ...

    @staticmethod
    def stored_key(key: str) -> str:
        """What the family's checkpoints call one of the network's weights."""
        return key

    def _positions(self, ids: list[int], image: ImageTokens) -> Tensor:
        return torch.arange(len(ids) - 1 + len(image.embeddings))[:, None].repeat(1, 3)

    def _rows_in_use(self, stored: int) -> int:
        """How many of the head's rows take part in the softmax."""
        return stored

    def _image_settings(self, path: Path, shape: type[Parsed]) -> Parsed:
        """The keys of a file that `shape` has fields for, under the user's overrides."""
        known = {key: value for key, value in read_json(path).items() if key in shape.model_fields}
        try:
            return shape(**parse(path, shape, known).model_dump() | self.options.processor)
        except ValidationError as error:
            raise SettingsError(f"model.processor: {explain(error)}") from None

    def token_text(self, token_id: int) -> str:
        return self.tokenizer.decode([token_id], keep_controls=True) or f"<{token_id}>"

    def token_ids(self, text: str) -> list[int]:
        return self.tokenizer.encode(text)

    def render(self, image: Image.Image, prompt: str) -> Rendered:
        ids = self._checked_ids("{prompt}")
        slot = ids.index(IMAGE)
        parts = (self.tokenizer.decode(part, keep_controls=True) for part in (ids[:slot], ids[slot + 1 :]))
        count = self.count_image_tokens(*image.size)
        return Rendered("{image}".join(parts), self._checked_ids(prompt), count, self.image_ids)

    def _load(self) -> None:
        live = self._live
        weights = Weights.of(self.checkpoint.find_weights()) if live is None else live_weights(live)
        # A fine-tune may have added rows, and LaViDa's loader trims the embedding but not the head.
        rows, head_rows = (
            weights.shape(self.stored_key(key))[0] for key in ("model.embed_tokens.weight", "lm_head.weight")
        )
        size, mask_id = min(rows, head_rows), self.special_tokens.mask_id
        if size < max(self.tokenizer.size, mask_id + 1):
            raise ModelError(
                f"the weights of {self.name} cover {size} tokens, but the mask is {mask_id} "
                f"and the tokenizer in {self.tokenizer.folder} has {self.tokenizer.size}"
            )
        self.config = self.config.model_copy(update={"vocab_size": rows})
        self.special_tokens = self.special_tokens._replace(vocab_size=self._rows_in_use(size))
        with torch.device("meta"):
            network = self._build(weights)
            network.lm_head = nn.Linear(self.config.hidden_size, head_rows, bias=False)
        devices = device_map.layer_devices(network, network.model, str(self.options.device), self.dtype)

        def place(key: str, tensor: Tensor) -> Tensor:
            layer = _LAYER.match(key)
            # Copied from a file, since one that is overwritten would change the mapped weights under us.
            return tensor.to(devices[int(layer[1])] if layer else self.device, self.dtype, copy=live is None)

        load_state_dict(network, weights, self.stored_key, place, self.unused_weights)
        device_map.connect(network.model)
        self.network = network

    def encode_image(self, image: Image.Image) -> ImageTokens:
        self.image_encodings += 1
        return self._embed_image(image)

    def count_tokens(self, image: Image.Image, request: Request) -> int:
        prompt = len(self._checked_ids(request.prompt)) - 1 + self.count_image_tokens(*image.size)
        return prompt + request.decoding.length

    def token_budget(self, decoding: ResolvedDecoding, longest: int) -> float:
        window = decoding.length if decoding.prefix_cache else None
        return token_budget(self.config, longest, self.device, self.dtype, window=window)

    def _checked_ids(self, prompt: str) -> list[int]:
        if prompt not in self._known_ids:
            if len(self._known_ids) >= _PROMPTS_REMEMBERED:
                self._known_ids.clear()
            self._known_ids[prompt] = self.prompt_ids(prompt)
        ids = self._known_ids[prompt]
        if (slots := ids.count(IMAGE)) != 1:
            raise ModelError(
                f"the chat template of {self.name} gives {slots} image placeholders for one image"
            )
        return ids

    def _prompt(self, image: ImageTokens, text: str, reply_length: int) -> Prompt:
        ids = self._checked_ids(text)
        check_context(len(ids) - 1 + len(image.embeddings), reply_length, self.config.max_position_embeddings)
        slot = ids.index(IMAGE)
        words = self.network.model.embed_tokens(torch.tensor(ids, device=self.device).clamp(min=0))
        embeddings = torch.cat([words[:slot], image.embeddings, words[slot + 1 :]])
        return Prompt(embeddings, self._positions(ids, image), range(slot, slot + len(image.embeddings)))

    def _head(self, states: Tensor) -> Tensor:
        logits = self.network.lm_head(states)[:, : self.special_tokens.vocab_size]
        if self.banned_ids:
            logits[:, self.banned_ids] = -torch.inf
        return logits

    def denoiser(self, rows: Sequence[Row], decoding: ResolvedDecoding) -> PromptBatch:
        prompts = [self._prompt(row.image, row.prompt, decoding.length) for row in rows]
        kind = self.cached_batch if decoding.prefix_cache else PromptBatch
        decoder, mask_id = self.network.model, self.special_tokens.mask_id
        return kind(decoder, self._head, prompts, decoding.length, mask_id, shifted=self.shifted_logits)

    def _reply_text(self, ids: list[int]) -> str:
        return self.tokenizer.decode(ids)

    def _spellable(self) -> tuple[Path, int]:
        return self.tokenizer.folder, self.tokenizer.size

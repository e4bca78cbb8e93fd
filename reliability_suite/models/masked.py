"""What the masked-diffusion families share: a prompt of embeddings, the decoder, and the one loop."""

import copy
import re
from abc import abstractmethod
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import torch
from PIL import Image
from pydantic import ValidationError
from torch import Tensor, nn

from reliability_suite.common.hashing import hash_values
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
from reliability_suite.models.decoder import Decoder, DecoderConfig
from reliability_suite.models.hooks import AttentionWatcher, HeadReadings, SteeredBatch, read_heads
from reliability_suite.models.local import COMMITTING, Batch, Row
from reliability_suite.models.memory import token_budget
from reliability_suite.models.options import ModelOptions
from reliability_suite.models.prompt_batch import Prompt, PromptBatch
from reliability_suite.models.scheduler import Request
from reliability_suite.models.steering import Steering
from reliability_suite.models.stored import StoredModel, check_context
from reliability_suite.sampling import ResolvedDecoding, Trace
from reliability_suite.sampling.decoding import LOOP_FIELDS, OPTIONAL_FIELDS_OFF
from reliability_suite.sampling.loop import Denoiser, DenoisingLoop, SpecialTokens
from reliability_suite.sampling.policy import CommitPolicy
from reliability_suite.sampling.text import Detokenizer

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


class MaskedModel(StoredModel):
    accepts = StoredModel.accepts | {"template", "steering"}
    supported_fields = LOOP_FIELDS | {"eos_penalty"}
    records = COMMITTING | {"attention"}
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
        if options.steering:
            self.steering = Steering.read_for(options.steering, self.name, self.checkpoint_hash, self.config)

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

    @property
    def device(self) -> torch.device:
        return torch.device(str(self.options.device))

    def token_text(self, token_id: int) -> str:
        return self.tokenizer.decode([token_id], keep_controls=True) or f"<{token_id}>"

    def token_ids(self, text: str) -> list[int]:
        return self.tokenizer.encode(text)

    @property
    def fingerprint(self) -> str | None:
        plain = super().fingerprint
        return hash_values(plain, self.steering.digest) if plain and self.steering else plain

    def steered(self, steering: Steering) -> Self:
        """A twin that shares the weights."""
        twin = copy.copy(self.load())
        twin.steering = steering
        return twin

    def read_heads(self, requests: Iterable[Request], position: int) -> Iterator[HeadReadings]:
        """One request at a time, since a backward pass keeps every layer's states. Answers are yes, no."""
        self.load()
        for request in requests:
            yes, no = ([*self.spelling([word])] for word in request.answers)
            with self._running():
                row = Row(self.encode_image(request.image.load()), request.prompt)
                readings = read_heads(self.denoiser([row], request.decoding), position, yes, no)
            yield readings

    def render(self, image: Image.Image, prompt: str) -> Rendered:
        ids = self._checked_ids("{prompt}")
        slot = ids.index(IMAGE)
        parts = (self.tokenizer.decode(part, keep_controls=True) for part in (ids[:slot], ids[slot + 1 :]))
        count = self.count_image_tokens(*image.size)
        return Rendered("{image}".join(parts), self._checked_ids(prompt), count, self.image_ids)

    def _fixed_fields(self, decoding: ResolvedDecoding) -> Mapping[str, object]:
        return OPTIONAL_FIELDS_OFF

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
        return token_budget(self.config, decoding, longest, self.device, self.dtype)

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

    def check_recordable(
        self, decoding: ResolvedDecoding, attention: Sequence[int], answers: Sequence[str]
    ) -> None:
        layers = self.config.num_hidden_layers
        if any(not 0 <= layer < layers for layer in attention):
            raise SettingsError(f"attention.layers: {self.name} has layers 0 to {layers - 1}")
        if attention and decoding.prefix_cache:
            raise SettingsError("the attention analysis needs prefix_cache = false")

    def denoiser(self, rows: Sequence[Row], decoding: ResolvedDecoding) -> PromptBatch:
        """The network, bound to these rows' prompts."""
        prompts = [self._prompt(row.image, row.prompt, decoding.length) for row in rows]
        kind = self.cached_batch if decoding.prefix_cache else PromptBatch
        decoder, mask_id = self.network.model, self.special_tokens.mask_id
        return kind(decoder, self._head, prompts, decoding.length, mask_id, shifted=self.shifted_logits)

    def denoise(self, denoiser: Denoiser, batch: Batch) -> list[Trace]:
        """Run the loop on the batch's denoiser, or on a wrapper around it."""
        special, policy = self._sampler(batch.decoding)
        size = special.vocab_size
        if any(not 0 <= token < size for token in batch.watch):
            raise SettingsError(f"watched token ids must be below the vocabulary's size, {size}")
        watch = torch.tensor(batch.watch, dtype=torch.long, device=self.device)
        record = DenoisingLoop(denoiser, special, policy, watch).run([row.seed for row in batch.rows])
        self._check_spellable(int(record.canvas.max()))
        return record.traces(Detokenizer(self.tokenizer.decode, (*special.end_ids, *special.stop_ids)))

    def _sampler(self, decoding: ResolvedDecoding) -> tuple[SpecialTokens, CommitPolicy]:
        """A family overrides it to add stop tokens, or to commit by rules of its own."""
        return self.special_tokens, CommitPolicy(decoding)

    def _decode(self, batch: Batch) -> list[Trace]:
        plain = self.denoiser(batch.rows, batch.decoding)
        watcher = AttentionWatcher(plain, batch.attention) if batch.attention else None
        steered = SteeredBatch(watcher or plain, plain, self.steering) if self.steering else None
        traces = self.denoise(steered or watcher or plain, batch)
        for annotate in (wrapper.annotate for wrapper in (watcher, steered) if wrapper):
            traces = [annotate(trace, row) for row, trace in enumerate(traces)]
        return traces

    def _check_spellable(self, token_id: int) -> None:
        """A base's tokenizer would silently drop the tokens that a fine-tune added."""
        folder = self.tokenizer.folder
        if token_id < self.tokenizer.size or folder == self.checkpoint.folder:
            return
        if (path := folder / "config.json").is_file() and token_id >= read_json(path).get("vocab_size", 0):
            raise ModelError(
                f"it wrote the added token {token_id}, which the tokenizer in {folder} lacks; "
                f"save the fine-tune's tokenizer in {self.checkpoint.folder}"
            )

"""What the masked-diffusion families share: a prompt of embeddings, the decoder, and the one loop."""

import copy
import re
from abc import abstractmethod
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple, Self

import torch
from PIL import Image
from pydantic import ValidationError
from torch import Tensor, nn

from reliability_suite.common.hashing import hash_values
from reliability_suite.common.validation import explain
from reliability_suite.errors import ModelError, SettingsError
from reliability_suite.models import spreading
from reliability_suite.models.attention import AttentionWatcher
from reliability_suite.models.base import IMAGE, Rendered, Row, differing
from reliability_suite.models.batching import Request
from reliability_suite.models.chat import ChatTokenizer
from reliability_suite.models.checkpoints.checkpoint import Checkpoint, Parsed, parse
from reliability_suite.models.checkpoints.filling import fill
from reliability_suite.models.checkpoints.folder import read_json
from reliability_suite.models.checkpoints.live import live_weights
from reliability_suite.models.checkpoints.weights import Weights
from reliability_suite.models.decoder import Decoder, DecoderConfig
from reliability_suite.models.heads import HeadReadings, SteeredBatch, read_heads
from reliability_suite.models.memory import token_budget
from reliability_suite.models.options import ModelOptions
from reliability_suite.models.prompt_batch import Prompt, PromptBatch
from reliability_suite.models.steering import Steering
from reliability_suite.models.stored import StoredModel, check_context
from reliability_suite.sampling import Decoding, ResolvedDecoding, Trace
from reliability_suite.sampling.loop import Alphabet, Denoiser, denoise
from reliability_suite.sampling.text import Detokenizer

_PROMPTS_REMEMBERED = 4096
_LAYER = re.compile(r"model\.layers\.(\d+)\.")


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
    usual_batch_size = 256
    shifted_logits: ClassVar[bool]  # whether the state before a position predicts it
    prefix_cache: ClassVar[Literal["alone", "beside_masks"] | None] = None
    own_fields: ClassVar[frozenset[str]] = frozenset()  # of `pipeline` and `stop`
    banned_ids: ClassVar[tuple[int, ...]] = ()
    unused_weights: ClassVar[tuple[str, ...]] = ()

    # `_prepare` sets these.
    config: DecoderConfig
    tokenizer: ChatTokenizer
    alphabet: Alphabet
    image_ids: Container[int] = (IMAGE,)

    network: MaskedNetwork

    def __init__(self, checkpoint: Checkpoint, options: ModelOptions, live: nn.Module | None = None) -> None:
        super().__init__(checkpoint, options, live)
        self._known_ids: dict[str, list[int]] = {}
        if path := options.steering:
            self.steering = Steering.read(path)
            if self.steering.plan.checkpoint_hash != self.checkpoint_hash:
                raise ModelError(
                    f"{path} was calibrated on another checkpoint than {self.name}; "
                    "run `reliability-suite steer` on this one"
                )
            if not self.steering.fits(self.config):
                raise ModelError(f"the steering file {path} is damaged: it does not fit the model's heads")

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
        stored = parse(
            path, shape, {key: value for key, value in read_json(path).items() if key in shape.model_fields}
        )
        try:
            return shape(**stored.model_dump() | self.options.processor)
        except ValidationError as error:
            raise SettingsError(f"model.processor: {explain(error)}") from None

    @property
    def device(self) -> torch.device:
        return torch.device(str(self.options.device))

    def token_text(self, token_id: int) -> str:
        return self.tokenizer.decode([token_id], keep_controls=True) or f"<{token_id}>"

    def _token_ids(self, text: str) -> list[int]:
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
                row = Row(self._encode(request.image.load()), request.prompt, seed=0)
                batch = self._batch([row], request.decoding)
                readings = read_heads(batch, position, self.alphabet.mask_id, yes, no)
            yield readings

    def render(self, image: Image.Image, prompt: str) -> Rendered:
        ids = self._checked_ids("{prompt}")
        slot = ids.index(IMAGE)
        parts = (self.tokenizer.decode(part, keep_controls=True) for part in (ids[:slot], ids[slot + 1 :]))
        count = self.count_image_tokens(*image.size)
        return Rendered("{image}".join(parts), self._checked_ids(prompt), count, self.image_ids)

    def _unhonoured(self, decoding: Decoding, resolved: ResolvedDecoding) -> Iterable[str]:
        off = {"prefix_cache": False, "pipeline": None, "stop": ()}
        own = self.own_fields | ({"prefix_cache"} if self.prefix_cache else set())
        return differing(resolved, **{name: value for name, value in off.items() if name not in own})

    def _load(self) -> None:
        live = self._live
        weights = Weights.of(self.checkpoint.weight_folders) if live is None else live_weights(live)
        # A fine-tune may have added rows, and LaViDa's loader trims the embedding but not the head.
        rows, head_rows = (
            weights.shape(self.stored_key(key))[0] for key in ("model.embed_tokens.weight", "lm_head.weight")
        )
        if (size := min(rows, head_rows)) < max(self.tokenizer.size, self.alphabet.mask_id + 1):
            raise ModelError(
                f"the weights of {self.name} cover {size} tokens, but the mask is {self.alphabet.mask_id} "
                f"and the tokenizer in {self.tokenizer.folder} has {self.tokenizer.size}"
            )
        self.config = self.config.model_copy(update={"vocab_size": rows})
        self.alphabet = replace(self.alphabet, size=self._rows_in_use(size))
        with torch.device("meta"):
            network = self._build(weights)
            network.lm_head = nn.Linear(self.config.hidden_size, head_rows, bias=False)
        devices = spreading.layer_devices(network, network.model, str(self.options.device), self.dtype)

        def place(key: str, tensor: Tensor) -> Tensor:
            layer = _LAYER.match(key)
            # Copied from a file, since one that is overwritten would change the mapped weights under us.
            return tensor.to(devices[int(layer[1])] if layer else self.device, self.dtype, copy=live is None)

        fill(network, weights, self.stored_key, place, self.unused_weights)
        spreading.connect(network.model)
        self.network = network

    def _encode(self, image: Image.Image) -> ImageTokens:
        self.image_encodings += 1
        return self._embed_image(image)

    def _length(self, image: Image.Image, request: Request) -> int:
        prompt = len(self._checked_ids(request.prompt)) - 1 + self.count_image_tokens(*image.size)
        return prompt + request.decoding.length

    def _token_budget(self, decoding: ResolvedDecoding, longest: int) -> float:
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
        logits = self.network.lm_head(states)[:, : self.alphabet.size]
        if self.banned_ids:
            logits[:, self.banned_ids] = -torch.inf
        return logits

    def stop_ids(self, decoding: ResolvedDecoding) -> tuple[int, ...]:
        for text in decoding.stop:
            if len(self.tokenizer.encode(text)) != 1:
                raise SettingsError(f"decoding: the stop string {text!r} is not one token of {self.name}")
        return tuple(self.tokenizer.encode(text)[0] for text in decoding.stop)

    def check_attention(self, layers: Sequence[int], decoding: ResolvedDecoding) -> None:
        if any(not 0 <= layer < self.config.num_hidden_layers for layer in layers):
            raise SettingsError(
                f"attention.layers: {self.name} has layers 0 to {self.config.num_hidden_layers - 1}"
            )
        if decoding.prefix_cache:
            raise SettingsError("the attention analysis needs prefix_cache = false")

    def _decode(self, rows: Sequence[Row], decoding: ResolvedDecoding, watch: Sequence[int]) -> list[Trace]:
        batch = self._batch(rows, decoding)
        return self._denoise_steered(batch, batch, rows, decoding, watch)

    def _decode_attending(
        self, rows: Sequence[Row], decoding: ResolvedDecoding, watch: Sequence[int], layers: Sequence[int]
    ) -> list[Trace]:
        batch = self._batch(rows, decoding)
        watcher = AttentionWatcher(batch, layers, self.alphabet.mask_id)
        with watcher.attached():
            traces = self._denoise_steered(watcher, batch, rows, decoding, watch)
        return [
            trace.model_copy(update={"attention": watcher.of_row(row)}) for row, trace in enumerate(traces)
        ]

    def _batch(self, rows: Sequence[Row], decoding: ResolvedDecoding) -> PromptBatch:
        prompts = [self._prompt(row.image, row.prompt, decoding.length) for row in rows]
        batch = PromptBatch(
            self.network.model, self._head, prompts, decoding.length, shifted=self.shifted_logits
        )
        if decoding.prefix_cache and self.prefix_cache == "alone":
            batch.cache_prompts_alone()
        elif decoding.prefix_cache:
            batch.cache_prompts_beside_masks(self.alphabet.mask_id)
        return batch

    def _denoise_steered(
        self,
        outer: Denoiser,
        batch: PromptBatch,
        rows: Sequence[Row],
        decoding: ResolvedDecoding,
        watch: Sequence[int],
    ) -> list[Trace]:
        if self.steering is None:
            return self._denoise(outer, rows, decoding, watch)
        steered = SteeredBatch(outer, batch, self.steering, self.alphabet.mask_id)
        return steered.noted(self._denoise(steered, rows, decoding, watch))

    def _denoise(
        self, batch: Denoiser, rows: Sequence[Row], decoding: ResolvedDecoding, watch: Sequence[int]
    ) -> list[Trace]:
        alphabet = replace(self.alphabet, stop_ids=self.stop_ids(decoding))
        if any(not 0 <= token < alphabet.size for token in watch):
            raise SettingsError(f"watched token ids must be below the vocabulary's size, {alphabet.size}")
        watched = torch.tensor(watch, dtype=torch.long, device=self.device)
        record = denoise(batch, alphabet, decoding, [row.seed for row in rows], watched)
        self._check_spellable(int(record.canvas.max()))
        return record.traces(Detokenizer(self.tokenizer.decode, (*alphabet.end_ids, *alphabet.stop_ids)))

    def _check_spellable(self, token_id: int) -> None:
        """A base's tokenizer would silently drop the tokens that a fine-tune added."""
        folder = self.tokenizer.folder
        if token_id < self.tokenizer.size or folder == self.checkpoint.folder:
            return
        if (folder / "config.json").is_file() and token_id >= read_json(folder / "config.json").get(
            "vocab_size", 0
        ):
            raise ModelError(
                f"it wrote the added token {token_id}, which the tokenizer in {folder} lacks; "
                f"save the fine-tune's tokenizer in {self.checkpoint.folder}"
            )

"""Any VLM that transformers runs, as the diffusion model that its description says it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import torch
from PIL import Image
from torch import Tensor

from reliability_suite.errors import ModelError
from reliability_suite.models.base import IMAGE, Rendered
from reliability_suite.models.checkpoints.checkpoint import parse
from reliability_suite.models.decoder import DecoderSizes
from reliability_suite.models.denoising import DenoisingModel
from reliability_suite.models.description import Description, Token
from reliability_suite.models.families.description_checks import (
    agreed,
    check_against_config,
    check_network,
    declarations,
)
from reliability_suite.models.hf.block_batch import BlockBatch, Pattern, PrefixCache, Prompt
from reliability_suite.models.hf.image_features import Preprocessed
from reliability_suite.models.hf.model import HFModel, wrap_hf_errors
from reliability_suite.models.hf.network import Architecture
from reliability_suite.models.hf.processor import load_processor
from reliability_suite.models.hf.remote_code import OwnCode, auto_maps
from reliability_suite.models.hf.spliced import SplicedNetwork
from reliability_suite.models.local import Batch, Row, eval_mode
from reliability_suite.models.memory import token_budget
from reliability_suite.models.scheduler import Request
from reliability_suite.models.stored import check_context
from reliability_suite.sampling import Decoding, Defaults, ResolvedDecoding, Task, Trace
from reliability_suite.sampling.decoding import LOOP_FIELDS
from reliability_suite.sampling.loop import Denoiser, SpecialTokens, block_canvas_length

_SHORT_LENGTH = 16
_SIMILAR_SIDES, _SIMILAR_LENGTHS = 128, 64  # pixels and tokens


@dataclass(eq=False)
class EmbeddedImage:
    pixels: Image.Image
    preprocessed: Preprocessed
    features: Tensor
    positions: Tensor | None  # [N, 3] from its first token to its last, counted from the first


class Described(HFModel, DenoisingModel):
    family = "described diffusion"
    accepts = DenoisingModel.accepts | {"diffusion"}
    supported_fields = LOOP_FIELDS | {"prefix_cache"}
    usual_batch_size = 128
    bans_mask = True
    _own_code: OwnCode | None = None

    def _declarations(self) -> dict[str, Description]:
        return declarations(self.checkpoint, self.options, self._live)

    def _prepare(self) -> None:
        self.architecture = self._architecture()
        super()._prepare()
        self.description = described = agreed(self._declarations(), self._token_id)
        check_against_config(self.checkpoint, self.config, described, self.processor.tokenizer)
        self._mask_id = cast(int, described.mask_token)
        self._templated("?")  # a faulty template is refused now
        self.sees_later_blocks = described.attention == "full"
        self._takes_any_length = not self.sees_later_blocks
        sampler = Decoding(order="confidence", schedule="even", block_length=described.block_length)
        block = (described.block_length or 1) if self.sees_later_blocks else 1
        self.defaults = Defaults.of(sampler, _SHORT_LENGTH, multiple_of=block)
        self._prompt_lengths: dict[tuple[int, ...], int] = {}

    def _architecture(self) -> Architecture:
        for path, table in auto_maps(self.checkpoint):
            if not self.options.trust_remote_code:
                raise ModelError(
                    f"{path}: auto_map names code of its own ({next(iter(table.values()))!r:.200}); "
                    "read it, and pass --trust-remote-code to let it run"
                )
            self._own_code = OwnCode(self.checkpoint)
            return self._own_code
        return Architecture()

    def _implementation(self) -> object:
        stock = super()._implementation()
        return (stock, self._own_code.imports.digest) if self._own_code else stock

    @property
    def fingerprint(self) -> str | None:
        """None if a module was edited after this process imported it."""
        return None if self._own_code and not self._own_code.is_known else super().fingerprint

    def check_unchanged(self) -> None:
        super().check_unchanged()
        if self._own_code:
            self._own_code.imports.check_unchanged()

    def _load_processor(self) -> Any:
        return load_processor(self.checkpoint, self.config, trust_remote_code=bool(self._own_code))

    def _token_id(self, token: Token, key: str) -> int:
        tokenizer = self.processor.tokenizer
        if isinstance(token, int):
            if token >= (size := max(self.sizes.vocab_size, len(tokenizer))):
                raise ModelError(f"diffusion.{key} is {token}, but {self.name} has only {size} tokens")
            return token
        found = tokenizer.convert_tokens_to_ids(token)
        if found is None or tokenizer.convert_ids_to_tokens(found) != token:
            raise ModelError(
                f"diffusion.{key} is {token!r}, which the tokenizer in {self._spellable()[0]} lacks; "
                "save the tokenizer that it was trained with, or give the token's id"
            )
        return found

    @cached_property
    def sizes(self) -> DecoderSizes:
        text = self.config.get_text_config()
        found = {name: getattr(text, name, None) for name in DecoderSizes.model_fields}
        found["num_key_value_heads"] = found["num_key_value_heads"] or found["num_attention_heads"]
        return parse(self.checkpoint.config_file, DecoderSizes, found)

    @property
    def context(self) -> int | None:
        """Our mask knows of no sliding window, so everything must fit in one."""
        text = self.config.get_text_config()
        slides = "sliding_attention" in (getattr(text, "layer_types", None) or ["sliding_attention"])
        window = getattr(text, "sliding_window", None) if slides else None
        return min(filter(None, [super().context, window]), default=None)

    @property
    def sources(self) -> list[str]:
        files = self._own_code.files if self._own_code else []
        return [*super().sources, *(f"code {path.name}" for path in files)]

    def resolve(self, decoding: Decoding, task: Task = "caption") -> ResolvedDecoding:
        """The cache is exact, so `prefix_cache` has nothing to change."""
        resolved = super().resolve(decoding, task)
        if resolved.prefix_cache and self._pattern(resolved).prompt_sees_reply:
            raise self._unsupported("prefix_cache", True)
        return resolved.model_copy(update={"prefix_cache": False})

    def _pattern(self, decoding: ResolvedDecoding) -> Pattern:
        described = self.description
        reply = None if self.sees_later_blocks else decoding.block_length
        blocks = {"full": None, "block": reply or described.block_length, "causal": 1}
        prompt = blocks[described.prompt_attention or described.attention or "full"]
        return Pattern(
            prompt, reply, described.reply_starts_block is not False, described.finished_attention == "causal"
        )

    def _load(self) -> None:
        super()._load()
        rows = self.network.get_input_embeddings().weight.shape[0]
        if self._mask_id >= rows:
            raise ModelError(
                f"the weights of {self.name} cover {rows} tokens, but the mask is {self._mask_id}"
            )
        if self._mask_id in self.end_ids:
            raise ModelError(
                f"diffusion.mask_token is {self._mask_id}, which ends the replies of {self.name}"
            )
        ends = cast(tuple[int, ...], self.description.end_tokens or tuple(self.end_ids))
        self.special_tokens = SpecialTokens(rows, self._mask_id, eos_id=0, end_ids=ends)
        self._spliced, self._prefixes = SplicedNetwork(self.network), PrefixCache()
        self._check_network()

    def _check_network(self) -> None:
        with wrap_hf_errors(f"run {self.name} as it is described"), eval_mode([self.network]):
            exact = self.dtype == torch.float32 and self._live is None  # a live one may run under autocast
            decoding = self.resolve(Decoding(), "short_answer")
            check_network(self.name, self._spliced, self._batch_of, decoding, in_float32=exact)

    def render(self, image: Image.Image, prompt: str) -> Rendered:
        rendered = super().render(image, prompt)
        return rendered._replace(image_ids=(self.config.image_token_id, IMAGE))

    def encode_image(self, image: Image.Image) -> EmbeddedImage:
        self.image_encodings += 1
        preprocessed = Preprocessed()
        with wrap_hf_errors(f"run {self.name} on an image"):
            with preprocessed.reused_by(self.processor.image_processor):
                inputs = self._inputs([image], ["?"])
            places = self._image_places(inputs["input_ids"][0].cpu()).nonzero()[:, 0]
            features, positions = self._spliced.embed(inputs, self.config.image_token_id)
        if positions is None or self.description.positions == "sequential":
            return EmbeddedImage(image, preprocessed, features, None)
        own = positions.T[places[0] : places[-1] + 1]
        return EmbeddedImage(image, preprocessed, features, own - own[0])

    def _image_places(self, ids: Tensor) -> Tensor:
        if not (places := ids == self.config.image_token_id).any():
            raise ModelError(
                f"the chat template of {self.name} gives no place for the image; set model.template"
            )
        return places

    def _prompt(self, row: Row, reply_length: int) -> Prompt:
        image: EmbeddedImage = row.image
        with image.preprocessed.reused_by(self.processor.image_processor):
            ids = self._processed([image.pixels], [row.prompt])["input_ids"][0]
        check_context(len(ids), reply_length, self.context)
        is_image, positions = self._image_places(ids), torch.arange(len(ids))[:, None]
        if (count := int(is_image.sum())) != len(image.features):
            raise ModelError(f"a prompt has {count} image tokens, but its image has {len(image.features)}")
        if image.positions is not None:
            first = int(is_image.nonzero().min())
            after = positions[: len(ids) - first - len(image.positions)] + image.positions.max() + 1
            positions = torch.cat(
                [part.expand(-1, 3) for part in (positions[:first], first + image.positions, first + after)]
            )
        return Prompt(ids, positions, is_image, image.features, image)

    def denoiser(self, rows: Sequence[Row], decoding: ResolvedDecoding) -> BlockBatch:
        with wrap_hf_errors("prepare its prompts"):
            return self._batch_of([self._prompt(row, decoding.length) for row in rows], decoding)

    def _batch_of(self, prompts: Sequence[Prompt], decoding: ResolvedDecoding) -> BlockBatch:
        return BlockBatch(
            self._spliced,
            self.sizes,
            prompts,
            self._pattern(decoding),
            decoding.length if self.sees_later_blocks else block_canvas_length(decoding),
            self._mask_id,
            shifted=bool(self.description.shifted_logits),
            bans_mask=self.bans_mask,
            prefixes=None if self.description.kv_cache is False else self._prefixes,
        )

    def denoise(self, denoiser: Denoiser, batch: Batch) -> list[Trace]:
        with wrap_hf_errors("run it"):
            return super().denoise(denoiser, batch)

    def _text_ends(self, special: SpecialTokens) -> Sequence[int]:
        return *special.end_ids, *self.end_ids

    def _spellable(self) -> tuple[Path, int]:
        tokenizer = self.processor.tokenizer
        return Path(tokenizer.name_or_path), len(tokenizer)

    def count_tokens(self, image: Image.Image, request: Request) -> int:
        """Roughly, since an exact count resizes the image. It also keeps an image's questions together."""
        size = tuple(side // _SIMILAR_SIDES for side in image.size)
        if size not in self._prompt_lengths:
            self._prompt_lengths[size] = len(self.render(image, "?").ids)
        words = -(-len(self.token_ids(request.prompt)) // _SIMILAR_LENGTHS) * _SIMILAR_LENGTHS
        return self._prompt_lengths[size] + words + request.decoding.length

    def token_budget(self, decoding: ResolvedDecoding, longest: int) -> float:
        pattern = self._pattern(decoding)
        window = pattern.reply_block or decoding.length
        cached = not pattern.prompt_sees_reply and self.description.kv_cache is not False
        logits = (
            2 * self.sizes.vocab_size * (window if cached else longest)
        )  # and those of the open positions
        return token_budget(
            self.sizes, longest, self.device, self.dtype, window=window if cached else None, logits=logits
        )

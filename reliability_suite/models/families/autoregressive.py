"""Autoregressive image-text models, run by transformers and recorded like any other."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from reliability_suite.models.base import Row, differing
from reliability_suite.models.stock.continuation import Continuation
from reliability_suite.models.stock.model import EncodedImage, StockModel, blaming_transformers
from reliability_suite.models.stock.preprocessing import Preprocessed
from reliability_suite.models.stock.prompt_tree import trees_of
from reliability_suite.models.stock.sharing import can_share_prefixes, is_plainly_causal
from reliability_suite.sampling import Decoding, Defaults, ResolvedDecoding, Trace
from reliability_suite.sampling.next_token import NextToken
from reliability_suite.sampling.text import Detokenizer

_ONE_BY_ONE = Decoding(order="left_to_right", schedule="even")
# More rows share more prefixes and steps, but each holds a cache, and on a CPU too many get the run killed.
_SMALL_CACHE = 2**14  # numbers in one token's keys
_ROWS_WITH_SMALL_CACHE = 32


class Autoregressive(StockModel):
    family = "autoregressive"
    records = frozenset()
    why_unrecorded = "an autoregressive model has no trajectory"
    defaults = Defaults.of(_ONE_BY_ONE, short_length=16)

    @classmethod
    def recognises(cls, config: Mapping[str, Any]) -> bool:
        from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

        model_type = str(config.get("model_type"))
        return model_type in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES and "diffusion" not in model_type

    def _unhonoured(self, decoding: Decoding, resolved: ResolvedDecoding) -> Iterable[str]:
        whole = {"steps": resolved.length, "block_length": resolved.length}
        return differing(
            resolved,
            **whole,
            **_ONE_BY_ONE.given(),
            eos_penalty=0,
            prefix_cache=False,
            pipeline=None,
            stop=(),
        )

    def _prepare(self) -> None:
        super()._prepare()
        if is_plainly_causal(self.config):
            text = self.config.get_text_config()
            width = text.num_key_value_heads * text.hidden_size // text.num_attention_heads
            if text.num_hidden_layers * width <= _SMALL_CACHE:
                self.usual_batch_size = _ROWS_WITH_SMALL_CACHE

    def _load(self) -> None:
        super()._load()
        self.shares_prefixes = self._features.available and can_share_prefixes(self.network)

    def _encode(self, image: Image.Image) -> EncodedImage:
        if not self.shares_prefixes:
            return super()._encode(image)
        preprocessed = Preprocessed()
        with preprocessed.reused_by(self.processor.image_processor):
            return super()._encode(image)._replace(preprocessed=preprocessed)

    def _decode(self, rows: Sequence[Row], decoding: ResolvedDecoding, watch: Sequence[int]) -> list[Trace]:
        together = self.shares_prefixes or self._features.can_join([row.image.features for row in rows])
        if len(rows) > 1 and not together:
            return [trace for row in rows for trace in self._decode([row], decoding, watch)]
        watched = torch.tensor(watch, dtype=torch.long, device=self.network.device)
        chooser = NextToken(decoding, [row.seed for row in rows], self.end_ids, watched)
        run = self._run_sharing if self.shares_prefixes else self._run_generate
        run(rows, chooser, decoding.length)
        return chooser.record.traces(Detokenizer(self._text, self.end_ids), drop_unfilled=True)

    def _run_sharing(self, rows: Sequence[Row], chooser: NextToken, length: int) -> None:
        with blaming_transformers("run it"):
            continuation = Continuation(self.network)
            by_image = (list(alike) for _, alike in groupby(rows, key=lambda row: id(row.image)))
            logits = torch.cat([one for alike in by_image for one in self._read(alike, continuation, length)])
            for step in range(1, length + 1):
                tokens = chooser.choose(logits)
                if step == length or not chooser.unfinished.any():
                    return
                logits[chooser.unfinished] = continuation.logits_after(tokens, chooser.unfinished)

    def _read(self, rows: Sequence[Row], continuation: Continuation, length: int) -> list[Tensor]:
        """The logits after the prompts of these rows, which are about one image."""
        pixels, features, preprocessed = rows[0].image
        with preprocessed.reused_by(self.processor.image_processor):
            prompts = [self._processed([pixels], [row.prompt])["input_ids"][0].tolist() for row in rows]
            image_inputs = self._features.image_inputs(self._inputs([pixels], [rows[0].prompt]))
        self._check_context(max(map(len, prompts)), length)
        trees = trees_of(prompts, self.config.image_token_id)
        with self._features.supplying([features]):
            return [continuation.read(tree, image_inputs) for tree in trees]

    def _run_generate(self, rows: Sequence[Row], chooser: NextToken, length: int) -> None:
        from transformers import GenerationConfig

        # `Decoding` alone decides sampling. A config passed to `generate` would be filled in from this one.
        own = self.network.generation_config
        self.network.generation_config = GenerationConfig(
            bos_token_id=own.bos_token_id,
            decoder_start_token_id=own.decoder_start_token_id,
            eos_token_id=self.end_ids,
            pad_token_id=self.processor.tokenizer.pad_token_id,
            use_cache=True,
        )
        try:
            images, prompts = [row.image for row in rows], [row.prompt for row in rows]
            self._generate(images, prompts, max_new_tokens=length, logits_processor=[chooser])
        finally:
            self.network.generation_config = own

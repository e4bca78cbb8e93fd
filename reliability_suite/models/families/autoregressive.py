"""Autoregressive image-text models, run by transformers and recorded like any other."""

from collections.abc import Mapping, Sequence
from itertools import chain, groupby
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from reliability_suite.models.hf import prefix_sharing
from reliability_suite.models.hf.image_features import Preprocessed
from reliability_suite.models.hf.model import EncodedImage, HFModel, wrap_hf_errors
from reliability_suite.models.hf.prefix_sharing import Continuation
from reliability_suite.models.local import Batch, Row
from reliability_suite.models.stored import check_context
from reliability_suite.sampling import Decoding, Defaults, ResolvedDecoding, Trace
from reliability_suite.sampling.candidates import Candidates, propose, uniform_draws
from reliability_suite.sampling.decoding import OPTIONAL_FIELDS_OFF
from reliability_suite.sampling.recorder import Recorder
from reliability_suite.sampling.text import Detokenizer

_ONE_BY_ONE = Decoding(order="left_to_right", schedule="even")
# More rows share more prefixes and steps, but each holds a cache, and on a CPU too many get the run killed.
_SMALL_CACHE = 2**14  # numbers in one token's keys
_ROWS_WITH_SMALL_CACHE = 32


class NextToken:
    """Chooses and records tokens by the denoising loop's rules. It is also a greedy logits processor."""

    def __init__(self, batch: Batch, end_ids: Sequence[int], device: torch.device) -> None:
        seeds, decoding = [row.seed for row in batch.rows], batch.decoding
        self._decoding, self._watch = decoding, torch.tensor(batch.watch, dtype=torch.long, device=device)
        self.record = Recorder(len(seeds), decoding.length, blank_id=0, watch=self._watch)
        self._end_ids = torch.tensor(end_ids, dtype=torch.long, device=device)
        self._draws = uniform_draws(seeds, (), device)
        self._columns = iter(torch.eye(decoding.length, dtype=torch.bool, device=device))
        self.unfinished = torch.ones(len(seeds), dtype=torch.bool, device=device)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        return torch.full_like(scores, -torch.inf).scatter_(1, self.choose(scores)[:, None], 0.0)

    def choose(self, scores: Tensor) -> Tensor:
        """A token for each row of `scores` [B, V]. Those of finished rows are not recorded."""
        candidates = propose(scores, self._decoding, next(self._draws), self._watch)
        chosen = self.unfinished[:, None] & next(self._columns)
        on_canvas = (field[:, None].expand(*chosen.shape, *field.shape[1:]) for field in candidates)
        self.record.count_step(self.unfinished)
        self.record.commit(Candidates(*on_canvas), chosen, scored=chosen)
        self.unfinished = self.unfinished & ~torch.isin(candidates.token, self._end_ids)
        return candidates.token


class Autoregressive(HFModel):
    family = "autoregressive"
    supported_fields = frozenset({"length", "temperature", "top_k", "top_p", "seed"})
    why_unrecorded = "an autoregressive model has no trajectory"
    defaults = Defaults.of(_ONE_BY_ONE, short_length=16)

    @classmethod
    def recognises(cls, config: Mapping[str, Any]) -> bool:
        from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

        model_type = str(config.get("model_type"))
        return model_type in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES and "diffusion" not in model_type

    def _fixed_fields(self, decoding: ResolvedDecoding) -> Mapping[str, object]:
        whole = {"steps": decoding.length, "block_length": decoding.length, "threshold": 1}
        return {**whole, **_ONE_BY_ONE.given(), **OPTIONAL_FIELDS_OFF}

    def _prepare(self) -> None:
        super()._prepare()
        if prefix_sharing.is_plainly_causal(self.config):
            text = self.config.get_text_config()
            width = text.num_key_value_heads * text.hidden_size // text.num_attention_heads
            if text.num_hidden_layers * width <= _SMALL_CACHE:
                self.usual_batch_size = _ROWS_WITH_SMALL_CACHE

    def _load(self) -> None:
        super()._load()
        self.shares_prefixes = self._features.available and prefix_sharing.can_share_prefixes(self.network)

    def encode_image(self, image: Image.Image) -> EncodedImage:
        if not self.shares_prefixes:
            return super().encode_image(image)
        preprocessed = Preprocessed()
        with preprocessed.reused_by(self.processor.image_processor):
            return super().encode_image(image)._replace(preprocessed=preprocessed)

    def _decode(self, batch: Batch) -> list[Trace]:
        rows = batch.rows
        together = self.shares_prefixes or self._features.can_join([row.image.features for row in rows])
        if len(rows) > 1 and not together:
            return [trace for row in rows for trace in self._decode(batch._replace(rows=[row]))]
        chooser = NextToken(batch, self.end_ids, self.network.device)
        run = self._run_sharing if self.shares_prefixes else self._run_generate
        run(rows, chooser, batch.decoding.length)
        return chooser.record.traces(Detokenizer(self._reply_text, self.end_ids), drop_unfilled=True)

    def _run_sharing(self, rows: Sequence[Row], chooser: NextToken, length: int) -> None:
        with wrap_hf_errors("run it"):
            continuation = Continuation(self.network)
            by_image = (list(alike) for _, alike in groupby(rows, key=lambda row: id(row.image)))
            read = (self._read(alike, continuation, length) for alike in by_image)
            logits = torch.cat(list(chain.from_iterable(read)))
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
        check_context(max(map(len, prompts)), length, self.context)
        trees = prefix_sharing.trees_of(prompts, self.config.image_token_id)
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

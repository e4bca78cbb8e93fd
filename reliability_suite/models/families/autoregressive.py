"""Autoregressive image-text models, run by transformers and recorded like any other."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch

from reliability_suite.models.base import Row, differing
from reliability_suite.models.stock.model import StockModel
from reliability_suite.sampling import Decoding, Defaults, ResolvedDecoding, Trace
from reliability_suite.sampling.next_token import NextToken
from reliability_suite.sampling.text import Detokenizer

_ONE_BY_ONE = Decoding(order="left_to_right", schedule="even")


class Autoregressive(StockModel):
    family = "autoregressive"
    kind = "autoregressive"
    defaults = Defaults(Decoding(length=16).over(_ONE_BY_ONE), Decoding(length=128).over(_ONE_BY_ONE))

    @classmethod
    def recognises(cls, config: Mapping[str, Any]) -> bool:
        from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

        # A diffusion model that borrows a stock model_type would load, and be decoded the wrong way.
        names = [str(config.get("model_type")), *(config.get("architectures") or [])]
        diffuses = any("diffusion" in name.lower() for name in names) or "mask_token_id" in config
        return names[0] in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES and not diffuses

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

    def _decode(self, rows: Sequence[Row], decoding: ResolvedDecoding, watch: Sequence[int]) -> list[Trace]:
        from transformers import GenerationConfig

        if len(rows) > 1 and not self._features.can_join([row.image[1] for row in rows]):
            return [trace for row in rows for trace in self._decode([row], decoding, watch)]
        watched = torch.tensor(watch, dtype=torch.long, device=self.network.device)
        chooser = NextToken(decoding, [row.seed for row in rows], self.end_ids, watched)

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
            self._generate(images, prompts, max_new_tokens=decoding.length, logits_processor=[chooser])
        finally:
            self.network.generation_config = own
        return chooser.record.traces(Detokenizer(self._text, self.end_ids), drop_unfilled=True)

"""LaViDa: LLaVA's front end, pooled to 14 by 14 tokens a view, before LLaDA or Dream."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel

from reliability_suite.errors import ModelError
from reliability_suite.models.checkpoints.checkpoint import parse
from reliability_suite.models.decoder import DecoderConfig
from reliability_suite.models.families.dream_vl import DREAM_SAMPLER, DreamConfig
from reliability_suite.models.families.llada import LladaConfig, llada_key
from reliability_suite.models.families.llava import Llava
from reliability_suite.models.stored import NEEDS_AN_ADAPTER
from reliability_suite.sampling import Decoding, Defaults, ResolvedDecoding, Task
from reliability_suite.sampling.decoding import CAPTION_LENGTH
from reliability_suite.sampling.loop import Alphabet

_ON_LLADA = Decoding(order="confidence", schedule="even")
_ON_DREAM = Decoding(prefix_cache=True).over(DREAM_SAMPLER)
# Its authors turn pooling off by an environment variable, so only its name tells.
_LOW_RESOLUTION = re.compile(r"lavida[-_]llada[-_v.\d]*low[-_]?res", re.IGNORECASE)


class _Pooling(BaseModel):
    mm_spatial_pool_mode: Literal["bilinear"] = "bilinear"


class _Lavida(Llava):
    """The authors keep what follows an end token, so these alphabets have no `end_ids`."""

    prefix_cache = "alone"
    tokens_per_side = 14

    def _prepare(self) -> None:
        names = [
            name for folder in self.checkpoint.folders for name in (folder.source, folder.path.resolve())
        ]
        for name in (*names, self.checkpoint.config.get("_name_or_path")):
            if _LOW_RESOLUTION.search(str(name)):
                raise ModelError(
                    f"{name} is LaViDa's low-resolution variant, which does not pool its image tokens as "
                    f"we would; it {NEEDS_AN_ADAPTER}"
                )
        parse(self.checkpoint.config_file, _Pooling)
        super()._prepare()


class LavidaLlada(_Lavida):
    family = "LaViDa-LLaDA"
    model_types = ("llada", "llava_llada")
    classes = ("LlavaLladaForMaskedDiffusion", "LLaDAModelLM")
    shifted_logits = False
    defaults = Defaults.of(_ON_LLADA, short_length=8)

    @classmethod
    def recognises(cls, config: Mapping[str, Any]) -> bool:
        if config.get("architectures") == ["LlavaLladaForMaskedDiffusion"]:
            return True
        is_llada = config.get("model_type") in cls.model_types
        return is_llada and "mm_vision_tower" in config and "d_model" in config

    @staticmethod
    def stored_key(key: str) -> str:
        return Llava.stored_key(llada_key(key))

    def _language_model(self) -> tuple[DecoderConfig, Any, Alphabet]:
        from transformers import PreTrainedTokenizerFast

        config = parse(self.checkpoint.config_file, LladaConfig)
        return (
            config,
            PreTrainedTokenizerFast,
            Alphabet(config.vocab_size, config.mask_token_id, config.eos_token_id),
        )


class LavidaDream(_Lavida):
    family = "LaViDa-Dream"
    model_types = ("Dream", "llava_dream")
    classes = ("LlavaDreamForMaskedDiffusion", "DreamModel")
    shifted_logits = True
    defaults = Defaults(
        Decoding(length=16, order="margin").over(_ON_DREAM), Decoding(length=CAPTION_LENGTH).over(_ON_DREAM)
    )

    @classmethod
    def recognises(cls, config: Mapping[str, Any]) -> bool:
        if config.get("architectures") == ["LlavaDreamForMaskedDiffusion"]:
            return True
        return config.get("model_type") in cls.model_types and "mm_vision_tower" in config

    def resolve(self, decoding: Decoding, task: Task = "caption") -> ResolvedDecoding:
        """As in the authors' sampler, `steps` is an upper bound: there are no more steps than positions."""
        resolved = super().resolve(decoding, task)
        return resolved.model_copy(update={"steps": min(resolved.steps, resolved.length)})

    def _language_model(self) -> tuple[DecoderConfig, Any, Alphabet]:
        from transformers import Qwen2Tokenizer

        config = parse(self.checkpoint.config_file, DreamConfig)
        return config, Qwen2Tokenizer, Alphabet(config.vocab_size, config.mask_token_id, config.eos_token_id)

    def _rows_in_use(self, stored: int) -> int:
        return self.tokenizer.size

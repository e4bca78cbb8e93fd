"""LaViDa: LLaVA's front end, pooled to 14 by 14 tokens a view, before LLaDA or Dream."""

import re
from typing import Literal

from pydantic import BaseModel
from torch import Tensor

from reliability_suite.errors import ModelError
from reliability_suite.models.checkpoints.checkpoint import parse
from reliability_suite.models.families.dream_vl import DREAM_SAMPLER, DreamConfig
from reliability_suite.models.families.llada import LladaConfig, llada_key
from reliability_suite.models.families.llava import Llava
from reliability_suite.models.prompt_batch import PromptBatch
from reliability_suite.models.stored import NEEDS_AN_ADAPTER
from reliability_suite.sampling import Decoding, Defaults, ResolvedDecoding, Task
from reliability_suite.sampling.decoding import CAPTION_LENGTH

_ON_LLADA = Decoding(order="confidence", schedule="even")
_ON_DREAM = Decoding(prefix_cache=True).over(DREAM_SAMPLER)
# Its authors turn pooling off by an environment variable, so only its name tells.
_LOW_RESOLUTION = re.compile(r"lavida[-_]llada[-_v.\d]*low[-_]?res", re.IGNORECASE)


class _Pooling(BaseModel):
    mm_spatial_pool_mode: Literal["bilinear"] = "bilinear"


class _CachedAlone(PromptBatch):
    def prefill(self) -> Tensor | None:
        """The cached prompt never sees the response. With shifted logits, it also gives the first token."""
        self._cache(self._embeddings, kept=self._embeddings.shape[1])
        return self._last_cached[:, 0] if self.shift else None


class _Lavida(Llava):
    """The authors keep what follows an end token, so there are no `end_ids`."""

    supported_fields = Llava.supported_fields | {"prefix_cache"}
    cached_batch = _CachedAlone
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
    required_keys = ("mm_vision_tower", "d_model")
    config_class = LladaConfig
    defaults = Defaults.of(_ON_LLADA, short_length=8)

    @staticmethod
    def stored_key(key: str) -> str:
        return Llava.stored_key(llada_key(key))


class LavidaDream(_Lavida):
    family = "LaViDa-Dream"
    model_types = ("Dream", "llava_dream")
    classes = ("LlavaDreamForMaskedDiffusion", "DreamModel")
    required_keys = ("mm_vision_tower",)
    config_class = DreamConfig
    tokenizer_class = "Qwen2Tokenizer"
    shifted_logits = True
    defaults = Defaults(
        Decoding(length=16, order="margin").over(_ON_DREAM), Decoding(length=CAPTION_LENGTH).over(_ON_DREAM)
    )

    def resolve(self, decoding: Decoding, task: Task = "caption") -> ResolvedDecoding:
        """As in the authors' sampler, `steps` is an upper bound: there are no more steps than positions."""
        resolved = super().resolve(decoding, task)
        return resolved.model_copy(update={"steps": min(resolved.steps, resolved.length)})

    def _rows_in_use(self, stored: int) -> int:
        return self.tokenizer.size

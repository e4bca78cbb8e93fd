"""LLaDA-V: LLaVA's front end before LLaDA, with a sampler that bans EOS and stops at the end of the turn."""

from typing import Literal

from pydantic import model_validator

from reliability_suite.errors import SettingsError
from reliability_suite.models.families.llada import END_OF_TURN, EOS_ID, MASK_ID
from reliability_suite.models.families.llava import Llava
from reliability_suite.models.masked import MaskedConfig
from reliability_suite.sampling import Decoding, Defaults, ResolvedDecoding, Task
from reliability_suite.sampling.decoding import LOOP_FIELDS
from reliability_suite.sampling.loop import SpecialTokens
from reliability_suite.sampling.policy import CommitPolicy

_AUTHORS = Decoding(order="confidence", schedule="even", stop=(END_OF_TURN,))


class LladaVConfig(MaskedConfig):
    qkv_bias: Literal[False] = False
    attention_bias: Literal[False] = False

    @model_validator(mode="before")
    @classmethod
    def _with_the_ids_in_the_authors_sampler(cls, values: dict[str, object]) -> dict[str, object]:
        return values | {"mask_token_id": MASK_ID, "eos_token_id": EOS_ID}


class LladaV(Llava):
    family = "LLaDA-V"
    model_types = ("llada", "llava_llada")
    classes = ("LlavaLLaDAModelLM", "LLaDAModelLM")
    required_keys, absent_keys = ("mm_vision_tower",), ("d_model",)
    config_class = LladaVConfig
    supported_fields = LOOP_FIELDS | {"stop"}  # not eos_penalty, since it never writes EOS
    banned_ids = (126080, EOS_ID, 126346, 126347)  # BOS, EOS and the two header marks
    defaults = Defaults.of(_AUTHORS, short_length=2)

    def resolve(self, decoding: Decoding, task: Task = "caption") -> ResolvedDecoding:
        resolved = super().resolve(decoding, task)
        for text in resolved.stop:
            if len(self.token_ids(text)) != 1:
                raise SettingsError(f"decoding: the stop string {text!r} is not one token of {self.name}")
        return resolved

    def _sampler(self, decoding: ResolvedDecoding) -> tuple[SpecialTokens, CommitPolicy]:
        stop_ids = tuple(self.token_ids(text)[0] for text in decoding.stop)
        return self.special_tokens._replace(end_ids=(126348,), stop_ids=stop_ids), CommitPolicy(decoding)

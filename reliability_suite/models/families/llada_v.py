"""LLaDA-V: LLaVA's front end before LLaDA, with a sampler that bans EOS and stops at the end of the turn."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from reliability_suite.models.checkpoints.checkpoint import parse
from reliability_suite.models.decoder import DecoderConfig
from reliability_suite.models.families.llada import END_OF_TURN, EOS_ID, MASK_ID
from reliability_suite.models.families.llava import Llava
from reliability_suite.sampling import Decoding, Defaults, ResolvedDecoding
from reliability_suite.sampling.loop import Alphabet

_AUTHORS = Decoding(order="confidence", schedule="even", stop=(END_OF_TURN,))


class LladaVConfig(DecoderConfig):
    qkv_bias: Literal[False] = False
    attention_bias: Literal[False] = False


class LladaV(Llava):
    family = "LLaDA-V"
    model_types = ("llada", "llava_llada")
    classes = ("LlavaLLaDAModelLM", "LLaDAModelLM")
    shifted_logits = False
    own_fields = frozenset({"stop"})
    banned_ids = (126080, EOS_ID, 126346, 126347)  # BOS, EOS and the two header marks
    defaults = Defaults.of(_AUTHORS, short_length=2)

    @classmethod
    def recognises(cls, config: Mapping[str, Any]) -> bool:
        if config.get("architectures") == ["LlavaLLaDAModelLM"]:
            return True
        is_llada = config.get("model_type") in cls.model_types
        return is_llada and "mm_vision_tower" in config and "d_model" not in config

    def _language_model(self) -> tuple[DecoderConfig, Any, Alphabet]:
        from transformers import PreTrainedTokenizerFast

        config = parse(self.checkpoint.config_file, LladaVConfig)
        return (
            config,
            PreTrainedTokenizerFast,
            Alphabet(config.vocab_size, MASK_ID, EOS_ID, end_ids=(126348,)),
        )

    def _unhonoured(self, decoding: Decoding, resolved: ResolvedDecoding) -> Iterable[str]:
        self.stop_ids(resolved)
        yield from super()._unhonoured(decoding, resolved)
        if resolved.eos_penalty:  # it never writes EOS
            yield "eos_penalty"

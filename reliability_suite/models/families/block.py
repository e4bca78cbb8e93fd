"""DiffusionVL, SDAR-VL and Bard-VL: each is a VLM of transformers' under other names, and a description."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from torch import Tensor

from reliability_suite.models.checkpoints.checkpoint import parse
from reliability_suite.models.checkpoints.folder import read_json
from reliability_suite.models.checkpoints.live import live_weights
from reliability_suite.models.description import Description
from reliability_suite.models.families.described import Described
from reliability_suite.models.hf.network import Architecture, loading_quietly, network_with
from reliability_suite.models.hf.remote_code import PROCESSOR_FILES, table_in
from reliability_suite.sampling import ResolvedDecoding
from reliability_suite.sampling.loop import SpecialTokens
from reliability_suite.sampling.policy import CommitPolicy

_TURN_END, _TEXT_END = "<|im_end|>", "<|endoftext|>"
_SPARE_ROW = 151671  # of Qwen's embeddings; two of these use it as the mask, and only their code says so
_IN_COMMON = {
    "attention": "block",
    "prompt_attention": "block",
    "finished_attention": "block",
    "shifted_logits": False,
}
_NAMING_KEYS = {"model_type", "architectures", "auto_map"}


class _Renamed(Architecture):
    """A config.json that transformers would read, if it had the names of a built-in class."""

    model_type: ClassVar[str]

    def config(self, folder: Path) -> Any:
        from transformers import AutoConfig

        return AutoConfig.for_model(self.model_type, **self._settings(read_json(folder / "config.json")))

    def _settings(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        parts = {name: _unnamed(stored[name]) for name in ("text_config", "vision_config")}
        return _unnamed(stored) | parts


def _unnamed(config: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if key not in _NAMING_KEYS}


class PublishedBlockModel(Described):
    bans_mask = False  # nor do their authors
    published: ClassVar[Description]
    image_processor = "Qwen2VLImageProcessorPil"
    policy: ClassVar[type[CommitPolicy]] = CommitPolicy

    def _from_config(self) -> dict[str, Any]:
        """The keys of its description that differ between checkpoints."""
        return {}

    def _declarations(self) -> dict[str, Description]:
        own = _IN_COMMON | self.published.model_dump(exclude_none=True) | self._from_config()
        return super()._declarations() | {self.family: parse(self.checkpoint.config_file, Description, own)}

    def _architecture(self) -> Architecture:
        """Their code is never run, since transformers' class computes the same."""
        return self.architecture

    def _load_processor(self) -> Any:
        """Always with Pillow, since torchvision resizes a little differently."""
        import transformers

        with loading_quietly():  # the tokenizer's loader warns of the config's names
            processor, folder = super()._load_processor(), self.checkpoint.locate(*PROCESSOR_FILES).parent
        processor.image_processor = getattr(transformers, self.image_processor).from_pretrained(folder)
        return processor

    def _load_network(self) -> Any:
        if self._live is None:
            return super()._load_network()
        weights, device = live_weights(self._live), str(self.options.device)
        return network_with(weights, self.architecture, self.config, device, self.dtype)

    def _check_network(self) -> None:
        """The conformance vectors have shown that these classes honour our masks."""

    def _sampler(self, decoding: ResolvedDecoding) -> tuple[SpecialTokens, CommitPolicy]:
        return self.special_tokens, self.policy(decoding)

    def _text_ends(self, special: SpecialTokens) -> Sequence[int]:
        return [self._token_id(token, "end_tokens") for token in (_TURN_END, _TEXT_END)]


class _QwenUnderLlavaNames(_Renamed):
    model_type = "qwen2_5_vl"
    key_mapping = {  # noqa: RUF012
        r"^model\.(?:vision_tower\.vision_tower|mm_projector)\.": "model.visual.",
        r"^model\.(?=layers|embed_tokens|norm)": "model.language_model.",
    }

    def _settings(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """The authors' class copies text_config over the top level, which can make the image's id null."""
        text = stored.get("text_config") or {key: stored[key] for key in stored.keys() - {"vision_config"}}
        tied = text.get("tie_word_embeddings", stored.get("tie_word_embeddings", False))
        parts = {"text_config": _unnamed(text), "vision_config": _unnamed(stored["vision_config"])}
        return parts | {"tie_word_embeddings": tied}


class DiffusionVL(PublishedBlockModel):
    family = "DiffusionVL"
    model_types = ("diffusionvl_qwenvl", "llada_qwen")
    classes = ("DiffusionVL_Qwen2_5_VL_ForConditionalGeneration", "DiffusionVLQwenVLForCausalLM")
    architecture = _QwenUnderLlavaNames()
    published = Description(
        mask_token=_SPARE_ROW,
        reply_starts_block=False,
        positions="sequential",
        end_tokens=(_TURN_END,),
    )
    system_prompt = "You are Qwen, created by Alibaba Cloud. You are a helpful assistant."

    def _from_config(self) -> dict[str, Any]:
        return {"block_length": self.checkpoint.config.get("bd3lm_block_size", 4)}

    def _pixel_limits(self) -> Mapping[str, int]:
        usual = {"min_pixels": 147456, "max_pixels": 262144}
        return {name: self.checkpoint.config.get(name) or usual[name] for name in usual}

    def _chat(self, prompt: str, system_prompt: str | None) -> str:
        """The authors' prompt, which does not come from the checkpoint's template."""
        turns = {"system": system_prompt, "user": f"{self.processor.image_token}\n{prompt}"}
        said = "".join(f"<|im_start|>{role}\n{text}{_TURN_END}\n" for role, text in turns.items())
        return f"{said}<|im_start|>assistant\n"


class _OneVisionWithQwen3(_Renamed):
    model_type = "llava_onevision"

    def _settings(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        settings = super()._settings(stored)
        settings["text_config"]["model_type"] = "qwen3"
        return settings | {"vision_config": stored["vision_config"]}


class _WholeBlocks(CommitPolicy):
    keeps_last_block_whole = True


class _SdarPolicy(_WholeBlocks):
    raw_scores = True
    _MOST_REPEATS = 20

    def goes_on(self, written: Tensor, unfinished: Tensor) -> Tensor:
        """A reply that ends in a loop is given up."""
        for period in range(1, written.shape[1] // self._MOST_REPEATS + 1):
            tail = written[:, -period * self._MOST_REPEATS :]
            unfinished = unfinished & (tail[:, period:] != tail[:, :-period]).any(1)
        return unfinished


class SdarVL(PublishedBlockModel):
    family = "SDAR-VL"
    model_types = ("sdar_v",)
    classes = ("LlavaOnevisionForConditionalGeneration", "SDARModel", "SDARForCausalLM")
    architecture = _OneVisionWithQwen3()
    published = Description(
        reply_starts_block=False,
        end_tokens=(_TURN_END, _TEXT_END),
    )
    policy = _SdarPolicy
    image_processor = "LlavaOnevisionImageProcessorPil"

    @classmethod
    def recognises(cls, config: Mapping[str, Any]) -> bool:
        """Its class has the name of the autoregressive one."""
        return config.get("model_type") in cls.model_types

    def _from_config(self) -> dict[str, Any]:
        text = table_in(self.checkpoint.config, "text_config")
        return {"mask_token": text.get("mask_token_id"), "block_length": text.get("block_size")}


class _Qwen3(_Renamed):
    model_type = "qwen3_vl"


class BardVL(PublishedBlockModel):
    family = "Bard-VL"
    model_types = ("bard_vl", "qwen3_vl")
    classes = ("BardVLForConditionalGeneration", "Qwen3VLForConditionalGeneration")
    architecture = _Qwen3()
    published = Description(
        mask_token=_SPARE_ROW,
        reply_starts_block=True,
        positions="native",
        end_tokens=(_TURN_END,),
    )
    policy = _WholeBlocks
    system_prompt = "You are a helpful assistant."
    _MOST_PIXELS = 4194304  # in the authors' training and evaluation

    @classmethod
    def recognises(cls, config: Mapping[str, Any]) -> bool:
        return config.get("model_type") == "bard_vl" or config.get("architectures") == [cls.classes[0]]

    def _from_config(self) -> dict[str, Any]:
        """Its files do not hold its block length."""
        if any(table.block_length for table in Described._declarations(self).values()):
            return {}
        return {"block_length": self._named_block_length() or 4}

    def _named_block_length(self) -> int | None:
        names = (
            re.findall(r"Bard-VL-B(\d+)", folder.source, re.IGNORECASE) for folder in self.checkpoint.folders
        )
        return next((int(found[-1]) for found in names if found), None)

    @property
    def sources(self) -> list[str]:
        if not self._from_config():
            return super().sources
        why = (
            "as its name says" if self._named_block_length() else "assumed; set model.diffusion.block_length"
        )
        return [*super().sources, f"blocks of {self.description.block_length} ({why})"]

    def _pixel_limits(self) -> Mapping[str, int]:
        return {"max_pixels": min(self.processor.image_processor.size["longest_edge"], self._MOST_PIXELS)}

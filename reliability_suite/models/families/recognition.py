"""Telling a checkpoint's family from its config.json, and refusing a lookalike."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from torch import nn

from reliability_suite.errors import ModelError, SettingsError
from reliability_suite.models.checkpoints.checkpoint import ADAPTER_CONFIG, Checkpoint
from reliability_suite.models.checkpoints.folder import read_json
from reliability_suite.models.description import TABLE_TO_FILL_IN
from reliability_suite.models.devices import infer_device, with_device
from reliability_suite.models.families.autoregressive import Autoregressive
from reliability_suite.models.families.block import BardVL, DiffusionVL, PublishedBlockModel, SdarVL
from reliability_suite.models.families.described import Described
from reliability_suite.models.families.description_checks import declarations
from reliability_suite.models.families.diffusion_gemma import DiffusionGemma
from reliability_suite.models.families.dimple import Dimple
from reliability_suite.models.families.dream_vl import DreamVL
from reliability_suite.models.families.lavida import LavidaDream, LavidaLlada
from reliability_suite.models.families.llada_v import LladaV
from reliability_suite.models.families.mmada import Mmada
from reliability_suite.models.hf.model import HFModel
from reliability_suite.models.hf.network import unwrapped_network
from reliability_suite.models.hf.remote_code import PROCESSOR_FILES, table_in
from reliability_suite.models.options import ModelOptions
from reliability_suite.models.stored import NEEDS_AN_ADAPTER, StoredModel

_DIFFUSION = (
    DreamVL,
    Dimple,
    LladaV,
    LavidaLlada,
    LavidaDream,
    Mmada,
    DiffusionGemma,
    DiffusionVL,
    SdarVL,
    BardVL,
)
_DESCRIBE_IT = (
    "A diffusion model on one of transformers' VLM classes needs only this table in the settings, and "
    f"--trust-remote-code if it has code of its own (docs/own-models.md):{TABLE_TO_FILL_IN}"
)
_SIGNS_OF_SIGHT = ("vision", "visual", "image", "mm_", "codebook")
_WRAPPING_LIBRARIES = ("torch", "peft", "accelerate", "deepspeed")


def open_checkpoint(source: str, options: ModelOptions) -> StoredModel:
    options = with_device(options)
    checkpoint = Checkpoint(source, options.base)
    return family_of(checkpoint, options)(checkpoint, options)


def open_live(module: object, options: ModelOptions, name: str) -> StoredModel:
    if not isinstance(module, nn.Module):
        raise ModelError(
            f"{name} gives a {type(module).__name__}, not a MaskedAdapter, a LoopAdapter, a torch module "
            "or a model from load_model"
        )
    paths = (getattr(part, "name_or_path", None) for part in module.modules())
    if (base := options.base or next(filter(None, paths), None)) is None:
        raise SettingsError("a live model needs `base`: the checkpoint that has its config and tokenizer")
    checkpoint = Checkpoint(base)
    return family_of(checkpoint, options, module)(checkpoint, infer_device(module, options), module)


def family_of(
    checkpoint: Checkpoint, options: ModelOptions | None = None, live: nn.Module | None = None
) -> type[StoredModel]:
    config, options = checkpoint.config, options or ModelOptions()
    _check_not_original_llava(checkpoint)
    family = next((family for family in (*_DIFFUSION, Autoregressive) if family.recognises(config)), None)
    described = declarations(checkpoint, options, live).values()
    has_code = bool(table_in(config, "auto_map"))
    if described and (family is Autoregressive or (family is None and (has_code or live is not None))):
        if live is not None:
            _check_unwrapped(live, unwrapped_network(live))
        return Described
    # A descendant of a family that has kept its names, but whose code the user wants run.
    if has_code and options.trust_remote_code and any(table.attention for table in described):
        return Described
    if family:
        _check_identity(family, checkpoint, live)
        return family
    names = f"model_type {config.get('model_type')!r}, architectures {config.get('architectures')}"
    if "vocab_size" in config and not any(sign in key for key in config for sign in _SIGNS_OF_SIGHT):
        raise ModelError(f"{checkpoint.config_file} describes a text-only model ({names}): it takes no image")
    raise ModelError(
        f"{checkpoint.config_file}: unknown architecture ({names}); supported are "
        f"{', '.join(family.family for family in _DIFFUSION)} and the autoregressive image-text models built "
        "into transformers. One that neither transformers nor its auto_map can build "
        f"{NEEDS_AN_ADAPTER} or a server (docs/served.md). {_DESCRIBE_IT}"
    )


def _check_identity(family: type[StoredModel], checkpoint: Checkpoint, live: nn.Module | None) -> None:
    """Refuse a model that only resembles a family: its weights would load, and be run the wrong way."""
    identity = _Identity(family, checkpoint.config)
    identity.check_config(checkpoint.config, checkpoint.config_file)
    if identity.hf:
        for name in (*PROCESSOR_FILES, "tokenizer_config.json"):
            if path := checkpoint.find(name):
                identity.check_auto_map(read_json(path), path)
    if live is not None:
        identity.check_live(live)
    elif len(checkpoint.folders) > 1:
        for folder in checkpoint.find_weights():
            if path := folder.find("config.json"):
                identity.check_config(read_json(path), path)
            if path := folder.find(ADAPTER_CONFIG):
                # PEFT records the class that it adapted, which may not be the one that the base names.
                adapted = table_in(read_json(path), "auto_mapping").get("base_model_class")
                identity.check_classes(adapted, path, "auto_mapping")


class _Identity:
    """The names that a family's checkpoints may give. If transformers runs it, it has no code of its own."""

    def __init__(self, family: type[StoredModel], config: Mapping[str, Any]) -> None:
        self.hf = issubclass(family, HFModel) and not issubclass(family, PublishedBlockModel)
        if self.hf:
            from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

            name = config["model_type"]
            self.model_types: Sequence[str] = [name]
            self.classes: Sequence[str] = [MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES.get(name, name)]
        else:
            self.model_types, self.classes = family.model_types, family.classes

    def check_config(self, config: Mapping[str, Any], where: object) -> None:
        self.check_classes(config.get("architectures"), where, "architectures")
        if config.get("model_type") not in (None, *self.model_types):
            raise self._refusal(where, "model_type", config["model_type"])
        for prefix, part in (("", config), ("text_config.", table_in(config, "text_config"))):
            self.check_auto_map(part, where, prefix)
            if self.hf and part.get("mask_token_id") is not None:
                raise self._refusal(where, f"{prefix}mask_token_id", part["mask_token_id"])

    def check_classes(self, names: Any, where: object, key: str) -> None:
        for name in names if isinstance(names, list) else filter(None, [names]):
            # FSDP puts its name before the class's, and that is what a trainer then saves.
            if str(name).removeprefix("FSDP") not in self.classes:
                raise self._refusal(where, key, name)

    def check_auto_map(self, config: Mapping[str, Any], where: object, prefix: str = "") -> None:
        """The masked families are published with code of their own, which ours stands in for."""
        for loader, target in table_in(config, "auto_map").items():
            known = not loader.startswith("AutoModel") or str(target).rpartition(".")[2] in self.classes
            if self.hf or not known:
                raise self._refusal(where, f"{prefix}auto_map.{loader}", target)

    def check_live(self, live: nn.Module) -> None:
        """A masked family's weights may come in a plain module, which says nothing of its architecture."""
        from transformers import PreTrainedModel

        models = (module for module in live.modules() if isinstance(module, PreTrainedModel))
        network = unwrapped_network(live) if self.hf else next(models, None)
        if network is None:
            return
        own_class = _own_class(network)
        if own_class.__name__ not in self.classes or (self.hf and _library(own_class) != "transformers"):
            raise self._refusal("the live model", "its class", f"{own_class.__module__}.{own_class.__name__}")
        _check_unwrapped(live, network)
        self.check_config(network.config.to_dict(), "the live model's config")

    def _refusal(self, where: object, key: str, value: Any) -> ModelError:
        return ModelError(
            f"{where}: {key} is {json.dumps(value):.200}, but the model would be run as a plain "
            f"{self.classes[0]}; a model with its own architecture {NEEDS_AN_ADAPTER} or a description. "
            f"{_DESCRIBE_IT}"
        )


def _check_unwrapped(live: nn.Module, network: nn.Module) -> None:
    for wrapper in _around(network, live):
        if _library(type(wrapper)) not in _WRAPPING_LIBRARIES:
            raise ModelError(
                f"the live model is a {type(wrapper).__name__}, whose code would not run; pass the "
                f"{_own_class(network).__name__} inside it if that is the whole model; if not, "
                f"it {NEEDS_AN_ADAPTER}"
            )


def _own_class(network: nn.Module) -> type:
    return next(kind for kind in type(network).__mro__ if _library(kind) not in _WRAPPING_LIBRARIES)


def _check_not_original_llava(checkpoint: Checkpoint) -> None:
    """It shares its model_type with transformers' conversion, and little else."""
    config = checkpoint.config
    name = re.search(r"\bLlava[A-Z]\w*ForCausalLM\b", str(config.get("architectures")))
    if name and "mm_vision_tower" in config:
        raise ModelError(
            f"{checkpoint.config_file}: architectures is {name[0]}, the layout of LLaVA's own code, which "
            "transformers cannot load; use its conversion, such as llava-hf/llava-1.5-7b-hf for "
            f"liuhaotian/llava-v1.5-7b. Without one, serve it (docs/served.md), or it {NEEDS_AN_ADAPTER}"
        )


def _library(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def _around(inner: nn.Module, outer: nn.Module) -> Iterator[nn.Module]:
    path = next(name for name, module in outer.named_modules() if module is inner)
    for name in filter(None, path.split(".")):
        yield outer
        outer = outer.get_submodule(name)

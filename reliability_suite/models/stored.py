"""What the models that come from a checkpoint share."""

import copy
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import torch
from torch import nn

from reliability_suite.common.hashing import hash_values
from reliability_suite.errors import ModelError, SettingsError
from reliability_suite.models.checkpoints.checkpoint import Checkpoint
from reliability_suite.models.local import LocalModel
from reliability_suite.models.options import ModelOptions

_FOR_EVERY_FAMILY = {"device", "dtype", "batch_size", "base", "trust_remote_code"}
NEEDS_AN_ADAPTER = "needs an adapter (docs/adapters.md)"


class StoredModel(LocalModel):
    accepts: ClassVar[frozenset[str]] = frozenset({"system_prompt", "processor"})
    # What the authors' code may write into config.json. A model that transformers runs needs neither.
    model_types: ClassVar[tuple[str, ...]]
    classes: ClassVar[tuple[str, ...]]  # its own first, then its language model's
    required_keys: ClassVar[tuple[str, ...]] = ()  # these two tell apart families that share a model_type
    absent_keys: ClassVar[tuple[str, ...]] = ()

    def __init__(self, checkpoint: Checkpoint, options: ModelOptions, live: nn.Module | None = None) -> None:
        """With `live`, the weights are that module's, and the checkpoint supplies only settings."""
        super().__init__(checkpoint.name if live is None else f"live {checkpoint.name}", options)
        self.checkpoint = checkpoint
        self._live = live
        self._as_stored = live is None
        for name in options.model_dump(exclude_defaults=True).keys() - _FOR_EVERY_FAMILY - self.accepts:
            raise SettingsError(f"{self.name} ({self.family}) cannot honour model.{name}; leave it unset")
        if options.template is not None and options.system_prompt is not None:
            raise SettingsError("model.template is the whole prompt, so write the system prompt into it")
        self._prepare()

    @classmethod
    def recognises(cls, config: Mapping[str, Any]) -> bool:
        """Whether a checkpoint with this config.json belongs to the family."""
        has_keys = config.keys() >= set(cls.required_keys) and config.keys().isdisjoint(cls.absent_keys)
        by_type = config.get("model_type") in cls.model_types and has_keys
        return by_type or config.get("architectures") == [cls.classes[0]]

    @abstractmethod
    def _prepare(self) -> None:
        """Read and check everything but the weights."""

    def _implementation(self) -> object:
        """The version of any outside code that decides this family's replies."""
        return None

    def modules(self) -> Iterable[nn.Module]:
        return [module for module in (self._live, getattr(self, "network", None)) if module is not None]

    def untrusted(self) -> Self:
        twin = copy.copy(self)
        twin._as_stored = False
        return twin

    @property
    def dtype(self) -> torch.dtype:
        return getattr(torch, str(self.options.dtype))

    @property
    def checkpoint_hash(self) -> str | None:
        return self.checkpoint.digest if self._as_stored else None

    @property
    def fingerprint(self) -> str | None:
        return self._fingerprint if self._as_stored else None

    @cached_property
    def _fingerprint(self) -> str:
        # The checkpoint's hash covers the content of the base, of the image tokenizer and of any code.
        ignored = {"device", "batch_size", "base", "image_tokenizer", "steering", "trust_remote_code"}
        options = self.options.model_dump(exclude=ignored, exclude_defaults=True)
        return hash_values(self.family, self._implementation(), self.checkpoint.digest, options)

    @property
    def sources(self) -> list[str]:
        checkpoint = self.checkpoint
        layers = checkpoint.find_weights()[1:] if self._live is None else []
        return [
            *(f"base {folder.source}" for folder in checkpoint.folders[1:]),
            *(path.name for folder in layers for path in folder.adapter_files),
            *(f"image tokenizer {folder.source}" for folder in checkpoint.auxiliary_models),
        ]

    def check_unchanged(self) -> None:
        if self._as_stored or not self._loaded:
            self.checkpoint.check_unchanged()


def check_context(prompt_length: int, reply_length: int, context: int | None) -> None:
    if context and prompt_length + reply_length > context:
        raise ModelError(
            f"{prompt_length} prompt and {reply_length} reply tokens exceed its context of {context}"
        )

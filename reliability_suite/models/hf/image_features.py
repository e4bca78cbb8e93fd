"""Running a transformers model's vision tower once per image, however many prompts ask about it."""

import copy
import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import wraps
from itertools import chain
from typing import Any

import torch
from torch import Tensor

_BY_PRODUCTS = {"last_hidden_state", "hidden_states", "attentions"}


class FeatureCache:
    """Stands in for the model's `get_image_features`: the keyword for passing features differs by release."""

    def __init__(self, network: Any) -> None:
        owners = [module for module in network.modules() if hasattr(module, "get_image_features")]
        self._owner = owners[-1] if owners else network
        self._encode: Any = getattr(self._owner, "get_image_features", None)
        self._parameters = set(inspect.signature(self._encode).parameters) if self._encode else set()
        # InstructBLIP's features depend on the question.
        reads_prompt = any(name.endswith("input_ids") for name in self._parameters)
        self.available = "pixel_values" in self._parameters and not reads_prompt

    def image_inputs(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The part of a processor's output that the tower reads."""
        return {name: value for name, value in inputs.items() if name in self._parameters}

    def encode(self, inputs: Mapping[str, Tensor]) -> Any:
        """The features of the one image in a processor's output."""
        features = self._encode(**self.image_inputs(inputs), return_dict=True)
        if getattr(features, "hidden_states", None) is not None:
            features.hidden_states = ()  # every layer's output, and most of the memory
        return features

    def can_join(self, features: Sequence[Any]) -> bool:
        """Whether these images' features have the one layout that is known to stack into a batch."""
        for output in features:
            if not isinstance(output, Mapping) or output.keys() - _BY_PRODUCTS != {"pooler_output"}:
                return False
        tokens = [output.pooler_output for output in features]
        return not isinstance(tokens[0], Tensor) or len({image.shape[1:] for image in tokens}) == 1

    @contextmanager
    def supplying(self, features: Sequence[Any]) -> Iterator[None]:
        if not self.available:
            yield
            return
        joined = copy.copy(features[0])
        if len(features) > 1:
            tokens = [output.pooler_output for output in features]
            stacked = torch.cat(tokens) if isinstance(tokens[0], Tensor) else [*chain(*tokens)]
            joined = type(joined)(pooler_output=stacked)
        self._owner.get_image_features = wraps(self._encode)(lambda *_, **__: joined)
        try:
            yield
        finally:
            del self._owner.get_image_features


class Preprocessed:
    """One image resized and normalised once, though a processor asks for that with every prompt."""

    def __init__(self) -> None:
        self._output: Any = None

    @contextmanager
    def reused_by(self, image_processor: Any) -> Iterator[None]:
        preprocess = image_processor.preprocess

        def once(*arguments: Any, **options: Any) -> Any:
            if self._output is None:
                self._output = preprocess(*arguments, **options)
            return copy.copy(self._output)  # processors remove keys from it

        image_processor.preprocess = once
        try:
            yield
        finally:
            del image_processor.preprocess

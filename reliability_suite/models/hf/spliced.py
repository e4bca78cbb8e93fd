"""Running a transformers VLM on any stretch of tokens, under any attention mask.

The network's own `forward` runs once with the pixels, as far as its language model, which shows what the
image's tokens become. Later passes are its `forward` on ids alone, with those embeddings spliced in.
"""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from reliability_suite.errors import ModelError
from reliability_suite.models.devices import strict_float32
from reliability_suite.models.hf.network import TAKING_ANY_MASK, cache_keyword
from reliability_suite.models.stored import NEEDS_AN_ADAPTER

# Qwen3-VL adds further features of the image after its first layers.
_DEEPSTACK, _DEEPSTACK_PLACES = "deepstack_visual_embeds", "visual_pos_masks"
_UNDERSTOOD = {
    "inputs_embeds",
    "attention_mask",
    "position_ids",
    "cache_position",
    _DEEPSTACK,
    _DEEPSTACK_PLACES,
}
_ONLY_SHAPING_MASKS = {"token_type_ids", "mm_token_type_ids"}


class Embedded(NamedTuple):
    features: Tensor  # [image tokens, levels, H]: the embeddings, then any deepstack features
    positions: Tensor | None  # [3, P], where they have three axes


class _Captured(Exception):
    pass


class SplicedNetwork:
    def __init__(self, network: Any) -> None:
        from transformers import PreTrainedModel

        # `get_decoder` would find it only under one of a few names.
        embeddings, parts = network.get_input_embeddings(), network.modules()
        *_, self.decoder = (
            part for part in parts if isinstance(part, PreTrainedModel) and embeddings in part.modules()
        )
        self.network = network
        own = inspect.signature(network.forward).parameters
        # A subclass may take its parent's keywords without naming them.
        self._cache_keyword = cache_keyword(
            network if {"cache", "past_key_values"} & {*own} else self.decoder
        )
        forwards = filter(None, (vars(kind).get("forward") for kind in type(network).__mro__))
        named = any("logits_to_keep" in inspect.signature(forward).parameters for forward in forwards)
        passes_on = any(parameter.kind is parameter.VAR_KEYWORD for parameter in own.values())
        self._trims_logits = "logits_to_keep" in own or (named and passes_on)

    @cached_property
    def layers(self) -> list[nn.Module]:
        layers = list(getattr(self.decoder, "layers", ()))
        if not (layers and all(hasattr(getattr(layer, "self_attn", None), "o_proj") for layer in layers)):
            raise ModelError("steering and the attention analysis need layers with a self_attn.o_proj")
        return layers

    @strict_float32()
    def embed(self, inputs: Mapping[str, Tensor], image_id: int) -> Embedded:
        """From a processor's output for one image and one text."""
        given: dict[str, Any] = {}

        def capture(module: nn.Module, arguments: object, keywords: dict[str, Any]) -> None:
            given.update(keywords)
            raise _Captured

        with suppress(_Captured), self.decoder.register_forward_pre_hook(capture, with_kwargs=True):
            self.network(**inputs)
        is_image, embeddings = inputs["input_ids"][0] == image_id, given.get("inputs_embeds")
        if embeddings is None or embeddings.shape[1] != len(is_image):
            raise _unusable("does not give its language model one embedding for each token of the prompt")
        for name in given.keys() - _UNDERSTOOD - _ONLY_SHAPING_MASKS:
            if isinstance(given[name], Tensor | list | tuple):
                raise _unusable(f"also gives its language model {name}")
        levels = [embeddings[0, is_image.to(embeddings.device)], *(given.get(_DEEPSTACK) or ())]
        positions = given.get("position_ids")
        return Embedded(
            torch.stack([level.to(levels[0]) for level in levels], dim=1),
            positions[-3:, 0].cpu() if positions is not None and positions.ndim == 3 else None,
        )

    def logits(
        self,
        ids: Tensor,
        positions: Tensor,
        visible: Tensor,
        *,
        image: tuple[Tensor, Tensor] | None = None,
        cache: Any = None,
        last: int = 0,
    ) -> Tensor:
        """For ids [R, N] at positions [R, N, axes], each of which attends to the `visible` keys [R, N, K].

        `image` has which of the ids [R, N] stand for an image, and their features. `last` asks for only so
        many logits.
        """
        dtype = self.network.get_input_embeddings().weight.dtype  # a live model's tower may have another
        # Additive, since eager attention would add a boolean mask to its scores.
        mask = torch.full(visible.shape, torch.finfo(dtype).min, dtype=dtype, device=visible.device)
        optional = {} if cache is None else {self._cache_keyword: cache}
        if last and self._trims_logits:
            optional["logits_to_keep"] = last
        with ExitStack() as hooks:
            hooks.enter_context(self.attending_with(TAKING_ANY_MASK))
            if image:
                hooks.enter_context(
                    self.decoder.register_forward_pre_hook(_splicer(*image), with_kwargs=True)
                )
            output = self.network(
                input_ids=ids,
                position_ids=positions.permute(2, 0, 1) if positions.shape[2] > 1 else positions[..., 0],
                attention_mask=mask.masked_fill_(visible, 0)[:, None],
                use_cache=cache is not None,
                **optional,
            )
        return output.logits[:, -last:].to(ids.device)

    @contextmanager
    def attending_with(self, kernels: Sequence[str]) -> Iterator[None]:
        """The first of these, unless the language model has one of them. Flash attention takes no mask."""
        config = self.decoder.config
        own = config._attn_implementation
        if own not in kernels:
            config._attn_implementation = kernels[0]
        try:
            yield
        finally:
            config._attn_implementation = own


def _splicer(places: Tensor, features: Tensor) -> Any:
    def splice(
        module: nn.Module, arguments: object, keywords: dict[str, Any]
    ) -> tuple[object, dict[str, Any]]:
        words = keywords["inputs_embeds"]
        embeddings, *deepstack = features.to(words).unbind(1)
        spliced: dict[str, Any] = {"inputs_embeds": words.index_put((places.to(words.device),), embeddings)}
        if deepstack:
            spliced |= {_DEEPSTACK: deepstack, _DEEPSTACK_PLACES: places}
        return arguments, keywords | spliced

    return splice


def _unusable(fault: str) -> ModelError:
    return ModelError(f"its network {fault}, so a description cannot run it; it {NEEDS_AN_ADAPTER}")

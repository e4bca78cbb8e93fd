"""Reading once what an autoregressive model's prompts start with, and dropping finished rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from reliability_suite.models.hf.network import TAKING_ANY_MASK, cache_keyword

# These put the image's features in place of its tokens, and leave positions and masks to the decoder.
_WRAPPERS = {"idefics3", "internvl", "llava", "llava_next"}
_DECODERS = {"llama", "mistral", "qwen2", "qwen3"}
_FIXED_ROTATIONS = {"default", "linear", "llama3", "yarn"}  # the others depend on the batch's longest row


def is_plainly_causal(config: Any) -> bool:
    """Whether a token's keys and values depend on nothing but its position and all that precedes it."""
    text = config.get_text_config()
    return (
        config.model_type in _WRAPPERS
        and text.model_type in _DECODERS
        and getattr(text, "is_causal", True)
        and getattr(text, "sliding_window", None) is None
        and text.rope_parameters.get("rope_type") in _FIXED_ROTATIONS
    )


def can_share_prefixes(network: Any) -> bool:
    return (
        type(network).__module__.startswith("transformers.")  # a live subclass may generate in its own way
        and is_plainly_causal(network.config)
        and network.config.get_text_config()._attn_implementation in TAKING_ANY_MASK
    )


class PromptTree:
    """The prompts about one image as one sequence, in which what they start with appears once."""

    def __init__(self, prompts: Sequence[Sequence[int]]) -> None:
        self.ids: list[int] = []
        self.positions: list[int] = []
        self.paths: list[list[int]] = []  # where each prompt's tokens are in `ids`
        nodes: dict[tuple[int, int], int] = {}  # by parent and token
        for prompt in prompts:
            path, node = [], -1
            for position, token in enumerate(prompt):
                node = nodes.setdefault((node, token), len(self.ids))
                if node == len(self.ids):
                    self.ids.append(token)
                    self.positions.append(position)
                path.append(node)
            self.paths.append(path)

    def attention_bias(self, dtype: torch.dtype, device: torch.device) -> Tensor:
        """[1, 1, T, T]: a token sees itself and what precedes it in its own prompt."""
        on_path = torch.zeros(len(self.paths), len(self.ids), dtype=torch.bool)
        passing = torch.empty(len(self.ids), dtype=torch.long)  # a prompt that holds each token
        for row, path in enumerate(self.paths):
            on_path[row, path] = True
            passing[path] = row
        attends = on_path.to(device)[passing].tril_()
        bias = torch.full(attends.shape, torch.finfo(dtype).min, dtype=dtype, device=device)
        return bias.masked_fill_(attends, 0)[None, None]


def trees_of(prompts: Sequence[Sequence[int]], image_id: int) -> list[PromptTree]:
    """One tree if the prompts agree up to the image's end. Otherwise each needs its own copy of the image."""
    tree = PromptTree(prompts)
    if all(prompt.count(image_id) == tree.ids.count(image_id) for prompt in prompts):
        return [tree]
    return [PromptTree([prompt]) for prompt in prompts]


class Continuation:
    """A batch's next-token logits. `read` each tree, then call `logits_after` at each step."""

    _cache: Any
    _rows: Tensor  # [N] the rows that the cache still holds
    _filled: Tensor  # [N, W] false at padding

    def __init__(self, network: Any) -> None:
        self._network = network
        self._cache_keyword = cache_keyword(network)
        self._trees: list[tuple[PromptTree, Any]] = []

    def read(self, tree: PromptTree, image_inputs: Mapping[str, Tensor]) -> Tensor:
        """The logits [rows, V] after each of the tree's prompts, which become the batch's next rows."""
        from transformers import DynamicCache

        device, cache = self._network.device, DynamicCache()
        self._trees.append((tree, cache))
        dtype = self._network.get_input_embeddings().weight.dtype  # a live model's tower may have another
        branches = len(tree.paths) > 1  # without a mask, attention can take its faster causal kernel
        return self._logits(
            cache,
            input_ids=torch.tensor([tree.ids], device=device),
            position_ids=torch.tensor([tree.positions], device=device),
            attention_mask=tree.attention_bias(dtype, device) if branches else None,
            logits_to_keep=torch.tensor([path[-1] for path in tree.paths]),
            **image_inputs,
        )[0]

    def logits_after(self, tokens: Tensor, unfinished: Tensor) -> Tensor:
        """Add a token to each row [B]. The logits [N, V] are those of the unfinished rows alone."""
        if self._trees:
            self._give_rows_their_caches()
        staying = unfinished[self._rows]
        if not staying.all():
            self._cache.batch_select_indices(staying.nonzero()[:, 0].cpu())
            self._rows, self._filled = self._rows[staying], self._filled[staying]
        self._filled = torch.nn.functional.pad(self._filled, (0, 1), value=True)
        return self._logits(
            self._cache,
            input_ids=tokens[self._rows, None],
            position_ids=self._filled.sum(1, keepdim=True) - 1,
            attention_mask=self._filled,
        )[:, 0]

    def _give_rows_their_caches(self) -> None:
        """Copy each prompt's keys and values out of its tree, padded on the left."""
        from transformers import DynamicCache

        paths, start = [], 0
        for tree, _ in self._trees:
            paths += [start + torch.tensor(path) for path in tree.paths]
            start += len(tree.ids)
        nodes = torch.nn.utils.rnn.pad_sequence(paths, True, padding_value=-1, padding_side="left")  # [B, W]

        def by_row(states: list[Tensor]) -> Tensor:  # [1, heads, T, D] for each tree, to [B, heads, W, D]
            return torch.cat(states, 2)[0][:, nodes].transpose(0, 1)

        self._cache = DynamicCache()
        for index in range(len(self._trees[0][1].layers)):
            layers = [cache.layers.pop(0) for _, cache in self._trees]  # freed as we go
            keys, values = [layer.keys for layer in layers], [layer.values for layer in layers]
            self._cache.update(by_row(keys), by_row(values), index)
        self._trees = []
        self._filled = (nodes >= 0).to(self._network.device)
        self._rows = torch.arange(len(paths), device=self._network.device)

    def _logits(self, cache: Any, **inputs: Any) -> Tensor:
        inputs[self._cache_keyword] = cache
        return self._network(**inputs, use_cache=True, return_dict=True).logits

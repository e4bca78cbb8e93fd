"""A batch's next-token logits, with shared prefixes read once and finished rows dropped."""

import inspect
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from reliability_suite.models.stock.prompt_tree import PromptTree


class Continuation:
    """For a network that `can_share_prefixes`. `read` each tree, then call `logits_after` at each step."""

    _cache: Any
    _rows: Tensor  # [N] the rows that the cache still holds
    _filled: Tensor  # [N, W] false at padding

    def __init__(self, network: Any) -> None:
        self._network = network
        parameters = inspect.signature(network.forward).parameters
        self._cache_keyword = "cache" if "cache" in parameters else "past_key_values"  # by release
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
            self._cache.update(
                by_row([one.keys for one in layers]), by_row([one.values for one in layers]), index
            )
        self._trees = []
        self._filled = (nodes >= 0).to(self._network.device)
        self._rows = torch.arange(len(paths), device=self._network.device)

    def _logits(self, cache: Any, **inputs: Any) -> Tensor:
        return self._network(
            **inputs, **{self._cache_keyword: cache}, use_cache=True, return_dict=True
        ).logits

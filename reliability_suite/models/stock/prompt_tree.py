"""The prompts about one image as one sequence, in which what they start with appears once."""

from collections.abc import Sequence

import torch
from torch import Tensor


class PromptTree:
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
        visible = on_path.to(device)[passing].tril_()
        bias = torch.full(visible.shape, torch.finfo(dtype).min, dtype=dtype, device=device)
        return bias.masked_fill_(visible, 0)[None, None]


def trees_of(prompts: Sequence[Sequence[int]], image_id: int) -> list[PromptTree]:
    """One tree if the prompts agree up to the image's end. Otherwise each needs its own copy of the image."""
    tree = PromptTree(prompts)
    if all(prompt.count(image_id) == tree.ids.count(image_id) for prompt in prompts):
        return [tree]
    return [PromptTree([prompt]) for prompt in prompts]

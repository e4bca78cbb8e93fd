"""A batch of prompts on a transformers VLM as a `Denoiser`, with an exact KV cache.

Every attention pattern is one rule: each token has a group, and sees its own and all earlier ones. So a
finished group's keys and values never change, and the groups up to an image's end serve all its questions.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from reliability_suite.errors import ModelError
from reliability_suite.models.decoder import DecoderSizes, KeysAndValues
from reliability_suite.models.hf.spliced import SplicedNetwork
from reliability_suite.models.hooks import AttentionReport, NetworkBatch
from reliability_suite.models.memory import usable_bytes

# A token's fields. `_SLOT` is its place among the image's tokens; its position's axes come last.
_ID, _GROUP, _SLOT, _POSITION = range(4)
_NONE = -1  # every field of padding, and the slot of a word
_SHARE_FOR_PREFIXES = 0.25  # of the usable memory


class Pattern(NamedTuple):
    """Who sees whom. A block length of None means one block."""

    prompt_block: int | None  # 1 is causal
    reply_block: int | None
    reply_starts_block: bool
    finishes_causally: bool

    def offset(self, prompt_length: int) -> int:
        """How many places of the reply's first block the prompt takes."""
        return 0 if self.reply_starts_block or not self.reply_block else prompt_length % self.reply_block

    def groups(self, prompt_length: int, canvas_length: int) -> Tensor:
        """Of the tokens before the canvas, and then of the canvas."""
        before = prompt_length - self.offset(prompt_length)
        if self.prompt_sees_reply:
            return torch.zeros(before + canvas_length, dtype=torch.long)
        prompt = torch.arange(before) // (self.prompt_block or prompt_length)
        # A block's group is its last token's index, which leaves each token one of its own for later.
        block = self.reply_block or canvas_length
        return torch.cat([prompt, before + (torch.arange(canvas_length) // block + 1) * block - 1])

    @property
    def prompt_sees_reply(self) -> bool:
        return self.prompt_block is None and self.reply_block is None


class Prompt(NamedTuple):
    ids: Tensor  # [P], on the CPU like the next two
    positions: Tensor  # [P, axes]
    is_image: Tensor  # [P]
    features: Tensor  # [image tokens, levels, H]
    image: Hashable  # the same object for all prompts about one image


class _Prefix(NamedTuple):
    tokens: Tensor  # [N, fields]
    layers: dict[int, KeysAndValues]  # each [heads, N, head size]


class PrefixCache:
    """The keys and values up to each image's end, for as long as that image is held and there is room."""

    def __init__(self) -> None:
        self._kept = WeakKeyDictionary[Hashable, _Prefix]()

    def find(self, image: Hashable, tokens: Tensor) -> _Prefix | None:
        kept = self._kept.get(image)
        return kept if kept and torch.equal(kept.tokens, tokens) else None

    def offer(self, prefixes: dict[Hashable, _Prefix], device: torch.device) -> None:
        room = _SHARE_FOR_PREFIXES * usable_bytes(device) - sum(map(_size, self._kept.values()))
        for image, prefix in prefixes.items():
            if (room := room - _size(prefix)) >= 0:
                self._kept[image] = prefix


def _size(prefix: _Prefix) -> int:
    return sum(part.nbytes for layer in prefix.layers.values() for part in layer)


class _Columns:
    """Rows of tokens. Each part of a row is padded on the left, so that the same parts end together."""

    def __init__(
        self,
        network: SplicedNetwork,
        parts: Sequence[Sequence[Tensor]],
        prompts: Sequence[Prompt],
        *,
        cached: bool,
    ) -> None:
        from reliability_suite.models.hf.kv_cache import ColumnCache

        padded = [
            pad_sequence(list(part), True, _NONE, padding_side="left") for part in zip(*parts, strict=True)
        ]
        self._network, self.widths, tokens = network, [part.shape[1] for part in padded], torch.cat(padded, 1)
        images = {prompt.image: prompt.features for prompt in prompts}
        self._features = torch.cat(list(images.values()))
        starts = dict(zip(images, accumulate(map(len, images.values()), initial=0), strict=False))
        is_image = tokens[..., _SLOT] != _NONE
        tokens[..., _SLOT] += is_image * torch.tensor([starts[prompt.image] for prompt in prompts])[:, None]
        self._images_end = max(is_image.any(0).nonzero()[:, 0].tolist(), default=-1) + 1
        self.tokens = tokens.to(network.network.device)
        self.cache = ColumnCache(*tokens.shape[:2]) if cached else None

    def run(self, rows: Tensor | slice, start: int, end: int, last: int) -> Tensor:
        """Compute these columns, against the cache of those before. Returns the `last` logits."""
        tokens = self.tokens[rows, :end]
        own, keys = tokens[:, start:], tokens[:, None, :, _GROUP]
        queries = own[..., _GROUP, None]
        visible = (keys <= queries) & ((keys != _NONE) | (queries == _NONE))  # padding sees padding
        image = None
        if start < self._images_end:
            places = own[..., _SLOT] != _NONE
            image = places, self._features[own[..., _SLOT][places].to(self._features.device)]
        if self.cache is not None:
            self.cache.aim(rows, start)
        ids, positions = own[..., _ID].clamp(min=0), own[..., _POSITION:].clamp(min=0)
        return self._network.logits(ids, positions, visible, image=image, cache=self.cache, last=last)


class BlockBatch(NetworkBatch):
    """Its states are logits, since a network may do more to them than its head does."""

    def __init__(
        self,
        network: SplicedNetwork,
        sizes: DecoderSizes,
        prompts: Sequence[Prompt],
        pattern: Pattern,
        length: int,
        mask_id: int,
        *,
        shifted: bool,
        bans_mask: bool,
        prefixes: PrefixCache | None,
    ) -> None:
        """Without `prefixes`, nothing is cached."""
        self.sizes, self.length, self.mask_id, self.shift = sizes, length, mask_id, int(shifted)
        self._network, self._prompts, self._bans_mask = network, prompts, bans_mask
        self._prefixes = None if pattern.prompt_sees_reply else prefixes
        offsets = [pattern.offset(len(prompt.ids)) for prompt in prompts]
        if pattern.reply_block:
            self.sees_later_blocks, self.block_offsets = False, offsets
        self.pattern, self.window = pattern, pattern.reply_block or length
        self._parts = [self._split(prompt) for prompt in prompts]
        self._columns = _Columns(network, self._parts, prompts, cached=self._prefixes is not None)
        self._canvas_start = sum(self._columns.widths[:2])
        self._cached = [0] * len(prompts)  # how many columns of each row are final

        device = self._columns.tokens.device
        self.rows = torch.arange(len(prompts), device=device)
        self._in_prompt = torch.arange(length, device=device) < torch.tensor(offsets, device=device)[:, None]

    def _split(self, prompt: Prompt) -> Sequence[Tensor]:
        """A row's tokens [N, fields]: those that its image's questions share, the rest, and the canvas."""
        groups = self.pattern.groups(len(prompt.ids), self.length)
        masks, before = len(groups) - len(prompt.ids), len(groups) - self.length
        slots = torch.where(prompt.is_image, prompt.is_image.cumsum(0) - 1, _NONE)
        reply_positions = prompt.positions.max() + 1 + torch.arange(masks)[:, None]
        tokens = torch.column_stack(
            [
                torch.cat([prompt.ids, torch.full((masks,), self.mask_id)]),
                groups,
                torch.cat([slots, torch.full((masks,), _NONE)]),
                torch.cat([prompt.positions, reply_positions.expand(-1, prompt.positions.shape[1])]),
            ]
        )
        # With shifted logits, the token before the canvas is computed at every step.
        limit = max(0, min(int(prompt.is_image.nonzero().max()) + 1, before - self.shift))
        shared = int((groups < groups[limit]).sum())
        padding = tokens.new_full((max(0, self.shift - before), tokens.shape[1]), _NONE)
        return tokens[:shared], torch.cat([padding, tokens[shared:before]]), tokens[before:]

    def prefill(self) -> None:
        if self._prefixes is None or (cache := self._columns.cache) is None:
            return
        shared, everyone = self._columns.widths[0], slice(None)
        if shared:
            for row, prefix in enumerate(self._shared_prefixes(self._prefixes)):
                for layer, states in prefix.layers.items():
                    cache.aim(slice(row, row + 1), shared - len(prefix.tokens))
                    cache.update(states[0][None], states[1][None], layer)
        if shared < self._canvas_start:
            self._columns.run(everyone, shared, self._canvas_start, last=1)
        self._cached = [self._canvas_start - self.shift] * len(self._prompts)

    def _shared_prefixes(self, kept: PrefixCache) -> list[_Prefix]:
        """Each row's. Those that are not kept are computed together, each once."""
        found: dict[Hashable, _Prefix] = {}
        missing: dict[Hashable, tuple[Prompt, Tensor]] = {}
        keys = list[Hashable]()
        for prompt, (tokens, *_) in zip(self._prompts, self._parts, strict=True):
            key: Hashable = prompt.image, tokens.numpy().tobytes()
            keys.append(key)
            if prefix := kept.find(prompt.image, tokens) if len(tokens) else _Prefix(tokens, {}):
                found[key] = prefix
            else:
                missing[key] = prompt, tokens
        if missing:
            prompts, parts = zip(*missing.values(), strict=True)
            columns = _Columns(self._network, [[tokens] for tokens in parts], prompts, cached=True)
            (width,), cache = columns.widths, columns.cache
            assert cache is not None
            columns.run(slice(None), 0, width, last=1)
            for row, (key, tokens) in enumerate(zip(missing, parts, strict=True)):
                own = row, slice(None), slice(width - len(tokens), None)
                layers = {index: (k[own].clone(), v[own].clone()) for index, (k, v) in cache.stored.items()}
                found[key] = _Prefix(tokens, layers)
            kept.offer({prompt.image: found[key] for key, (prompt, _) in missing.items()}, self.rows.device)
        return [found[key] for key in keys]

    def states(self, window: Tensor, start: int, rows: Tensor) -> Tensor:
        """A block's first step also computes the block before it, as it was finished, for the cache."""
        first, width, listed = self._write(window, start, rows), window.shape[1], rows.tolist()
        taken = slice(None) if len(listed) == len(self._prompts) else rows
        cached = min(self._cached[row] for row in listed)
        logits = self._columns.run(taken, cached, first + width, last=width + self.shift)
        if self._prefixes is not None:
            for row in listed:
                self._cached[row] = first - self.shift
        return logits[:, :width]

    def head(self, states: Tensor) -> Tensor:
        if self._bans_mask and self.mask_id < states.shape[1]:
            states[:, self.mask_id] = -torch.inf
        return states

    def finish_block(self, window: Tensor, start: int, rows: Tensor) -> int:
        first, width = self._write(window, start, rows), window.shape[1]
        if self.pattern.finishes_causally:
            groups = self._columns.tokens[..., _GROUP]
            blocks = groups[rows, first : first + width]
            groups[rows, first : first + width] = blocks[:, -1:] + torch.arange(
                1 - width, 1, device=rows.device
            )
        return start if self.sees_later_blocks else start + width

    def _write(self, window: Tensor, start: int, rows: Tensor) -> int:
        """Put the window's tokens in their columns, around the prompt's. Returns the first column."""
        first, width, ids = self._canvas_start + start, window.shape[1], self._columns.tokens[..., _ID]
        in_prompt = self._in_prompt[rows, start : start + width]
        ids[rows, first : first + width] = ids[rows, first : first + width].where(in_prompt, window)
        return first

    @property
    def layers(self) -> Sequence[nn.Module]:
        return self._network.layers

    def as_states(self, hidden: Tensor) -> Tensor:
        return self._network.network.get_output_embeddings()(self._network.decoder.norm(hidden))

    @contextmanager
    def watching(self, layer: int, rows: Tensor, report: AttentionReport) -> Iterator[None]:
        def observe(module: nn.Module, inputs: object, output: Any) -> None:
            if (weights := output[1]) is None:  # [R, heads, queries, keys]
                raise ModelError("the attention analysis needs weights that its attention does not return")
            predicting = weights[:, :, -self.window - self.shift :][:, :, : self.window]
            is_image = self._columns.tokens[rows, : weights.shape[3], _SLOT] != _NONE
            for row, own, columns in zip(rows.tolist(), predicting.float().mean(1), is_image, strict=True):
                report(row, own[:, columns.to(own.device)])

        attention = self.layers[layer].get_submodule("self_attn")
        with self._network.attending_with(["eager"]), attention.register_forward_hook(observe):
            yield

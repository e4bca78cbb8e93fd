"""Gathering a model's description, and refusing one that its checkpoint or its network contradicts."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any

import torch
from pydantic import ValidationError
from torch import Tensor, nn
from torch.nn import functional

from reliability_suite.common.validation import explain
from reliability_suite.errors import ModelError, first_line
from reliability_suite.models.checkpoints.checkpoint import Checkpoint
from reliability_suite.models.checkpoints.folder import read_json
from reliability_suite.models.description import TABLE_TO_FILL_IN, Description, Token
from reliability_suite.models.hf.block_batch import BlockBatch, Prompt
from reliability_suite.models.hf.remote_code import table_in
from reliability_suite.models.hf.spliced import SplicedNetwork
from reliability_suite.models.options import ModelOptions
from reliability_suite.models.stored import NEEDS_AN_ADAPTER
from reliability_suite.sampling import ResolvedDecoding

_BLOCK_LENGTH_KEYS = ("bd3lm_block_size", "block_size", "block_length")
_PROBE_LENGTHS = (5, 12)
# The error that rounding may cause, as a share of what another prompt changes.
_ROUNDING, _HALF_PRECISION_ROUNDING = 0.02, 0.25
_LEAST_EFFECT = 0.5  # of the logits' size, for a model that hardly reads its prompt


def declarations(
    checkpoint: Checkpoint, options: ModelOptions, live: nn.Module | None
) -> dict[str, Description]:
    """The descriptions of a model, by where they stand."""
    found = {"model.diffusion": options.diffusion} if options.diffusion else {}
    configs = (getattr(module, "config", None) for module in (live.modules() if live is not None else ()))
    files = filter(None, (folder.find("config.json") for folder in checkpoint.folders))
    saved = chain(
        (("the live model's config", getattr(config, "diffusion", None)) for config in configs),
        ((str(path), read_json(path).get("diffusion")) for path in files),
    )
    for where, table in saved:
        if table is not None:  # the nearest, since a fine-tune may differ from its base
            try:
                return found | {where: Description.model_validate(table)}
            except ValidationError as error:
                raise ModelError(f"{where}: diffusion: {explain(error)}") from None
    return found


def agreed(descriptions: Mapping[str, Description], token_id: Callable[[Token, str], int]) -> Description:
    """All that these say, with tokens as ids. They must agree, and be enough."""
    said: dict[str, tuple[Any, str]] = {}
    for where, description in descriptions.items():
        for key, value in description.model_dump(exclude_none=True).items():
            if key == "mask_token":
                value = token_id(value, key)
            elif key == "end_tokens":
                value = tuple(sorted(token_id(token, key) for token in value))
            first, source = said.setdefault(key, (value, where))
            if first != value and key != "kv_cache":
                advice = (
                    "; to decode in other blocks, set decoding.block_length" if key == "block_length" else ""
                )
                raise ModelError(f"{source} gives {key} = {first!r}, but {where} gives {value!r}{advice}")
    whole = Description(**{key: value for key, (value, _) in said.items()})
    needed = ["mask_token", "attention"]
    needed += ["block_length"] if "block" in (whole.attention, whole.prompt_attention) else []
    if lacking := [key for key in needed if key not in said]:
        raise ModelError(f"the model's description lacks {' and '.join(lacking)}, as in:{TABLE_TO_FILL_IN}")
    if whole.reply_starts_block is False and (whole.attention == "full" or whole.prompt_attention == "full"):
        raise ModelError(
            'diffusion.reply_starts_block = false needs blocks, and cannot go with "full" attention'
        )
    if whole.finished_attention and whole.attention == "full":
        raise ModelError('diffusion.finished_attention needs attention = "block"')
    return whole


def check_against_config(checkpoint: Checkpoint, config: Any, described: Description, tokenizer: Any) -> None:
    path, stored, mask_id = checkpoint.config_file, checkpoint.config, described.mask_token
    parts = stored, table_in(stored, "text_config")
    for part in parts:
        if part.get("mask_token_id") not in (None, mask_id):
            raise ModelError(f"diffusion.mask_token is {mask_id}, but {path} gives {part['mask_token_id']!r}")
        for key in _BLOCK_LENGTH_KEYS if described.attention == "block" else ():
            if part.get(key) not in (None, described.block_length):
                raise ModelError(
                    f"diffusion.block_length is {described.block_length}, but {path} gives "
                    f"{key} = {part[key]!r}; to decode in other blocks, set decoding.block_length"
                )
    if (image_id := getattr(config, "image_token_id", None)) is None or config.is_encoder_decoder:
        raise ModelError(f"{path} has no image_token_id, or has an encoder; it {NEEDS_AN_ADAPTER}")
    if mask_id == image_id:
        raise ModelError(f"diffusion.mask_token is {mask_id}, which {path} gives to the image")
    if tokenizer.mask_token_id not in (None, mask_id) and not any("mask_token_id" in part for part in parts):
        raise ModelError(
            f"diffusion.mask_token is {mask_id}, but the tokenizer's is {tokenizer.mask_token_id}"
        )
    kinds = set(getattr(config.get_text_config(), "layer_types", None) or ())
    for kind in kinds - {"full_attention", "sliding_attention"}:
        raise ModelError(f"{path} has {kind} layers, which take no attention mask; it {NEEDS_AN_ADAPTER}")


def check_network(
    name: str,
    network: SplicedNetwork,
    batch_of: Callable[[Sequence[Prompt], ResolvedDecoding], BlockBatch],
    decoding: ResolvedDecoding,
    *,
    in_float32: bool,
) -> None:
    """Try a few tokens, since code that ignores our mask, positions or cache would raise no error."""
    embeddings, device = network.network.get_input_embeddings(), network.network.device
    rounding = _ROUNDING if in_float32 else _HALF_PRECISION_ROUNDING

    def plain(ids: Tensor, groups: Tensor) -> Tensor:
        positions, visible = torch.arange(len(ids))[:, None], groups[:, None] >= groups
        return network.logits(*(part[None].to(device) for part in (ids, positions, visible)))[0].float()

    one_group = torch.zeros(2, dtype=torch.long)
    usual, later, earlier = (plain(torch.tensor(ids), one_group) for ids in ([5, 6], [5, 7], [7, 6]))
    if torch.equal(usual[0], later[0]) and not torch.equal(usual[1], earlier[1]):
        raise ModelError(
            f"{name} stays causal under a mask that lets tokens see later ones, so a description cannot "
            f"run it; it {NEEDS_AN_ADAPTER}"
        )

    prompts = []
    for length in _PROBE_LENGTHS:  # so that the first is padded, between its stand-in image and its words
        ids, places = torch.arange(length) + length, torch.arange(length)
        features = embeddings(ids[places == 2].to(embeddings.weight.device))[:, None]
        prompts.append(Prompt(ids, places[:, None], places == 2, features, nn.Identity()))
    batch = batch_of(prompts, decoding)
    window = torch.full((len(prompts), batch.window), batch.mask_id, device=device)
    try:
        batch.prefill()
        together = batch.states(window, 0, batch.rows)
    except Exception as error:
        raise _unfaithful(name, f"fails in a padded, cached batch ({first_line(error)})") from error
    errors, alone = [], []
    for prompt, found in zip(prompts, together, strict=True):
        groups = batch.pattern.groups(len(prompt.ids), batch.window)
        masks = len(groups) - len(prompt.ids)
        logits = plain(functional.pad(prompt.ids, (0, masks), value=batch.mask_id), groups)
        alone.append(logits.roll(batch.shift, 0)[-masks:])
        errors.append((found[-masks:] - alone[-1]).abs().mean(1).max())
    first, second = (logits[-1] for logits in alone)
    if torch.stack(errors).max() > rounding * (first - second).abs().mean().maximum(
        _LEAST_EFFECT * first.abs().mean()
    ):
        raise _unfaithful(name, "gives other logits in a padded, cached batch than alone")


def _unfaithful(name: str, fault: str) -> ModelError:
    return ModelError(
        f"{name} {fault}, so its code does not honour attention_mask, position_ids or the cache; "
        f"try diffusion.kv_cache = false, or else it {NEEDS_AN_ADAPTER}"
    )

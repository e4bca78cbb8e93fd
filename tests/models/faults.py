"""Mistakes that inference code really makes, put into any family's network for the length of a `with`."""

from contextlib import contextmanager
from unittest import mock

import torch
from torch.nn import functional

from reliability_suite.checks.parity_records import ParityRecord


@contextmanager
def changing_inputs(model, change):
    """`change` gets the language model's positions [..., B, N] or [B, N, 3], and its attention mask."""
    network = model.load().network
    decoder = network.get_decoder() if hasattr(network, "get_decoder") else network.model

    def hook(_, args, kwargs):
        if "position_ids" in kwargs:
            if kwargs["position_ids"] is None:  # a described model is only reading an image's embeddings
                return None
            positions, mask = change(kwargs["position_ids"], kwargs.get("attention_mask"))
            return args, kwargs | {"position_ids": positions, "attention_mask": mask}
        positions, mask = change(args[1].movedim(2, 0), args[2])
        return (args[0], positions.movedim(0, 2), mask, *args[3:]), kwargs

    with decoder.register_forward_pre_hook(hook, with_kwargs=True):
        yield


def leaking_padding(model):
    """Every query sees the columns that pad its row."""

    def change(positions, mask):
        if mask is None or (len(mask) == 1 and mask.ndim > 2):
            return positions, mask
        if mask.ndim == 2:
            return positions, torch.ones_like(mask)
        seen = mask if mask.dtype == torch.bool else mask == 0
        return positions, seen | ~seen.any(-2, keepdim=True)

    return changing_inputs(model, change)


def positions_that_count_padding(model):
    """The last token of each row is placed as if the row were as long as the longest."""

    def change(positions, mask):
        positions = positions.clone()
        positions[..., -1] = positions[..., -1].max()
        return positions, mask

    return changing_inputs(model, change)


def skipped_position(model, after):
    """Off by one: the positions jump by 2 after this one."""
    return changing_inputs(model, lambda positions, mask: (positions + (positions > after), mask))


@contextmanager
def other_kernels():
    """No mistake: attention as transformers' eager path computes it, which rounds otherwise."""

    def attention(query, key, value, attn_mask=None, is_causal=False, scale=None, **_):
        key, value = (part.repeat_interleave(query.shape[-3] // key.shape[-3], -3) for part in (key, value))
        scores = query @ key.mT * (scale or query.shape[-1] ** -0.5)
        if is_causal:
            attn_mask = torch.ones(scores.shape[-2:], dtype=torch.bool).tril()
        if attn_mask is not None and attn_mask.dtype == torch.bool:
            scores = scores.masked_fill(~attn_mask, torch.finfo(scores.dtype).min)
        elif attn_mask is not None:
            scores = scores + attn_mask
        return scores.float().softmax(-1).to(value.dtype) @ value

    with mock.patch.object(functional, "scaled_dot_product_attention", attention):
        yield


def record_of(model, image, prompt, decoding, top_ids):
    """What a user would dump, if this model were their code. `top_ids` has a list for each position."""
    (trace,) = model.generate([(image, prompt)], decoding, watch=sorted(set().union(*top_ids)))
    scores = [
        [first[token] for token in top] for at, top in enumerate(top_ids) if (first := trace.first_scores(at))
    ]
    return ParityRecord(
        image=image,
        prompt=prompt,
        decoding=decoding.given(),
        first_step_top_ids=top_ids[: len(scores)],
        first_step_top_logprobs=scores,
        final_ids=trace.token_ids,
        commit_step=trace.commit_step,
    )

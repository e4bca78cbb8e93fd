"""From logits to a candidate token for each position, with its confidence and its rank score."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from reliability_suite.errors import ModelError
from reliability_suite.sampling.decoding import ResolvedDecoding

_LOG_OF_ZERO = -1e30  # JSON has no infinity


class Candidates(NamedTuple):
    token: Tensor  # [N]
    confidence: Tensor  # [N] float64, before any penalty, temperature or cut
    score: Tensor  # [N] float64; the highest commits first
    watched: Tensor  # [N, W] log-probabilities
    top1: Tensor  # [N] the likeliest token, which sampling may pass over
    top1_confidence: Tensor  # [N]


def uniform_draws(seeds: Sequence[int], shape: tuple[int, ...], device: torch.device) -> Iterator[Tensor]:
    """For each step, float64 numbers in [0, 1) [rows, *shape]. A row's do not depend on its batch."""
    streams = [np.random.default_rng(seed) for seed in seeds]
    while True:
        yield torch.from_numpy(np.stack([stream.random(shape) for stream in streams])).to(device)


def propose(
    logits: Tensor,
    decoding: ResolvedDecoding,
    draws: Tensor,
    watch: Tensor,
    penalty: tuple[int, float] | None = None,
    *,
    raw_scores: bool = False,
) -> Candidates:
    """Choose a token for each row of `logits` [N, V], sampling with the uniform `draws` [N]."""
    logits = logits.float()
    top, likeliest = logits.max(-1, keepdim=True)
    normaliser = _log_normaliser(logits, top, likeliest)

    adjusted = logits
    if penalty:
        adjusted = logits.clone()
        adjusted[:, penalty[0]] += penalty[1]
        likeliest = adjusted.argmax(-1, keepdim=True)
    # The paper's confidence is the largest probability, even where a penalty overrules that token.
    token, raw, shortlist, chance = likeliest, top, None, None
    if decoding.temperature:
        shortlist, ids = _shortlist(adjusted / decoding.temperature, decoding)
        running = shortlist.cumsum(-1)
        picked = torch.searchsorted(running, draws[:, None] * running[:, -1:], right=True)
        token, chance = ids.gather(-1, picked), shortlist.gather(-1, picked)[:, 0]
        raw = logits.gather(-1, token)
    confidence = (raw.double() - normaliser).exp()[:, 0]

    reshaped = penalty or decoding.temperature or decoding.top_k or decoding.top_p < 1
    if reshaped and not raw_scores:
        shortlist = _shortlist(adjusted, decoding)[0] if shortlist is None else shortlist
        score = _score(shortlist, shortlist.amax(-1) if chance is None else chance, decoding)
    elif decoding.order in ("entropy", "margin"):
        ranked = logits if decoding.order == "entropy" else logits.topk(2).values
        score = _score((ranked.double() - normaliser).exp(), confidence, decoding)
    else:
        score = confidence
    watched = _log_probabilities(logits[:, watch], normaliser)
    top1_confidence = (top - normaliser).exp()[:, 0]
    return Candidates(token[:, 0], confidence, score, watched, likeliest[:, 0], top1_confidence)


def log_probabilities(logits: Tensor, ids: Tensor) -> Tensor:
    """Of the tokens `ids` [N, K] under `logits` [N, V], in float64."""
    logits = logits.float()
    return _log_probabilities(logits.gather(-1, ids), _log_normaliser(logits, *logits.max(-1, keepdim=True)))


def _log_probabilities(logits: Tensor, normaliser: Tensor) -> Tensor:
    return (logits.double() - normaliser).clamp(min=_LOG_OF_ZERO)


def _log_normaliser(logits: Tensor, top: Tensor, likeliest: Tensor) -> Tensor:
    """The top token's term joins the sum in float64, or confident positions would tie at 1."""
    others = (logits - top).exp_().scatter_(-1, likeliest, 0).sum(-1, keepdim=True)
    normaliser = top.double() + others.double().log1p()
    if not normaliser.isfinite().all():
        raise ModelError("its logits are NaN or infinite; the weights are damaged, or overflow in this dtype")
    return normaliser


def _shortlist(logits: Tensor, decoding: ResolvedDecoding) -> tuple[Tensor, Tensor]:
    """The distribution that top-k and top-p leave: probabilities [N, K] and their token ids."""
    vocabulary = logits.shape[-1]
    if 0 < decoding.top_k < vocabulary:
        values, ids = logits.topk(decoding.top_k + 1)
        last = values[:, -2:-1]
        if (values[:, -1:] == last).any():  # tokens that tie with the k-th stay
            values, ids = logits.topk(int((logits >= last).sum(-1).max()))
        values = values.masked_fill(values < last, -torch.inf)
    elif decoding.top_p < 1:
        values, ids = logits.sort(descending=True, stable=True)
    else:
        values, ids = logits, torch.arange(vocabulary, device=logits.device).expand_as(logits)

    values = values.double()
    if decoding.top_p < 1:
        shares = (values - _log_normaliser(logits, *logits.max(-1, keepdim=True))).exp()
        values = values.masked_fill(shares.cumsum(-1) - shares > decoding.top_p, -torch.inf)
    return values.softmax(-1), ids


def _score(probabilities: Tensor, chance: Tensor, decoding: ResolvedDecoding) -> Tensor:
    if decoding.order == "entropy":
        return (probabilities * (probabilities + 1e-10).log()).sum(-1)
    if decoding.order == "margin":
        first, second = probabilities.topk(2).values.unbind(-1)
        return first - second
    return chance

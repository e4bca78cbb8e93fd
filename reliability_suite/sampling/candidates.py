"""From logits to a candidate token for each position, with its confidence and its rank score."""

from typing import NamedTuple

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


def propose(
    logits: Tensor,
    decoding: ResolvedDecoding,
    draws: Tensor,
    watch: Tensor,
    penalty: tuple[int, float] | None = None,
) -> Candidates:
    """Choose a token for each row of `logits` [N, V]. `draws` [N] are uniform numbers, used in sampling."""
    logits = logits.float()
    top, likeliest = logits.max(-1, keepdim=True)
    normaliser = _log_normaliser(logits, top, likeliest)
    if not normaliser.isfinite().all():
        raise ModelError("its logits are NaN or infinite; the weights are damaged, or overflow in this dtype")

    adjusted = logits
    if penalty:
        adjusted = logits.clone()
        adjusted[:, penalty[0]] += penalty[1]
        likeliest = adjusted.argmax(-1, keepdim=True)
    if decoding.temperature:
        adjusted = adjusted / decoding.temperature
    probabilities, ids = _shortlist(adjusted, decoding)

    if decoding.temperature:
        running = probabilities.cumsum(-1)
        picked = torch.searchsorted(running, draws[:, None] * running[:, -1:], right=True)
        token, chance = ids.gather(-1, picked), probabilities.gather(-1, picked)[:, 0]
        raw = logits.gather(-1, token)
    else:
        # The paper's confidence is the largest probability, even where a penalty overrules that token.
        token, chance, raw = likeliest, probabilities.amax(-1), top

    return Candidates(
        token=token[:, 0],
        confidence=(raw.double() - normaliser).exp()[:, 0],
        score=_score(probabilities, chance, decoding),
        watched=(logits[:, watch].double() - normaliser).clamp(min=_LOG_OF_ZERO),
    )


def _log_normaliser(logits: Tensor, top: Tensor, likeliest: Tensor) -> Tensor:
    """The top token's term joins the sum in float64, or confident positions would tie at 1."""
    others = (logits - top).exp_().scatter_(-1, likeliest, 0).sum(-1, keepdim=True)
    return top.double() + others.double().log1p()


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

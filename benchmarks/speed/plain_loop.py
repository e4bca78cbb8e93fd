"""Decoding as the models' authors write it: one request at a time, and everything computed everywhere.

It runs on our own network, so that only the loop is compared.
"""

from pathlib import Path

import torch
from PIL import Image
from torch.nn import functional

from reliability_suite.models.masked import MaskedModel
from reliability_suite.sampling import ResolvedDecoding


@torch.no_grad()
def plain_loop(
    model: MaskedModel, image: Path, text: str, decoding: ResolvedDecoding
) -> tuple[list[int], list[int]]:
    """Greedy, by confidence, in one block. Gives each position's token and commit step."""
    decoder, mask, length = model.network.model, model.special_tokens.mask_id, decoding.length
    prompt = model._prompt(model._embed_image(Image.open(image).convert("RGB")), text, length)
    after = prompt.positions.max() + 1 + torch.arange(length)[:, None].expand(-1, 3)
    context, positions = prompt.embeddings[None], torch.cat([prompt.positions, after])[None].to(model.device)
    past = []
    if decoding.prefix_cache:
        decoder(context, positions[:, :-length], kv_out=past)
        past = [tuple(functional.pad(part, (0, 0, 0, length)) for part in layer) for layer in past]
        context, positions = context[:, :0], positions[:, -length:]

    reply, times = (
        torch.full((length,), mask, device=model.device),
        torch.linspace(1, 0.001, decoding.steps + 1),
    )
    commits = torch.zeros_like(reply)
    for step in range(decoding.steps):
        states = decoder(torch.cat([context, decoder.embed_tokens(reply)[None]], dim=1), positions, past=past)
        logits = model.network.lm_head(states[0]).float()
        chances = logits.softmax(-1)
        end = len(chances) - model.shifted_logits
        top, tokens = chances[end - length : end].topk(decoding.top_k or 1)
        confidence = top[:, 0] / top.sum(-1) if decoding.top_k else top[:, 0]

        is_open = reply == mask
        if decoding.schedule == "even":
            count = length // decoding.steps + (step < length % decoding.steps)
        else:
            count = int(
                is_open.sum() * (1 - times[step + 1] / times[step] if step < decoding.steps - 1 else 1)
            )
        chosen = confidence.masked_fill(~is_open, -1).topk(count).indices
        reply[chosen], commits[chosen] = tokens[chosen, 0], step + 1
    return reply.tolist(), commits.tolist()

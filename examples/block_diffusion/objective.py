"""The block-diffusion objective, which trains every block of a reply in one forward pass.

A sample becomes one sequence: the prompt, the clean reply, and two noisy copies of the reply at the same
positions. Each token is masked in exactly one of the copies, so each is predicted once.
"""

from typing import Any

import torch
from torch import Tensor, nn

MASK_TOKEN = "<|reserved_special_token_0|>"
END_TOKEN = "<end_of_utterance>"
BLOCK_LENGTH = 4
# Saved in config.json, where the suite reads how to run the checkpoint.
DESCRIPTION = {
    "mask_token": MASK_TOKEN,
    "attention": "block",
    "prompt_attention": "causal",
    "block_length": BLOCK_LENGTH,
    "shifted_logits": False,
}
LOWEST_MASKING_RATE = 0.25
SHORT_REPLY = 16  # tokens; a shorter reply weighs less, or one-word answers would drown the captions


def in_whole_blocks(reply: list[int], end_id: int) -> list[int]:
    """The reply with one end token, and as many more as fill its last block."""
    return reply + [end_id] * (BLOCK_LENGTH - len(reply) % BLOCK_LENGTH)


def draw_masks(length: int) -> Tensor:
    """Which tokens each noisy copy hides, [2, length]. Each block has a masking rate of its own."""
    rates = torch.empty(length // BLOCK_LENGTH).uniform_(LOWEST_MASKING_RATE, 1)
    masked = torch.rand(length) < rates.repeat_interleave(BLOCK_LENGTH)
    return torch.stack([masked, ~masked])


def layout(prompt_length: int, reply_length: int) -> tuple[Tensor, Tensor]:
    """Each token's position [S], and which tokens it attends to [S, S]."""
    prompt, reply = torch.arange(prompt_length), torch.arange(reply_length)
    positions = torch.cat([prompt, (prompt_length + reply).repeat(3)])
    # Each prompt token is a block of its own, which makes the prompt causal.
    block = torch.cat([prompt, (prompt_length + reply // BLOCK_LENGTH).repeat(3)])
    copy = torch.cat([torch.zeros_like(prompt), torch.arange(3).repeat_interleave(reply_length)])
    own_block = (block[:, None] == block) & (copy[:, None] == copy)
    earlier_and_clean = (block[:, None] > block) & (copy == 0)
    return positions, own_block | earlier_and_clean


class BlockDiffusion(nn.Module):
    """A SmolVLM network under the objective. Only the decoder layers and the mask's embedding learn."""

    def __init__(self, network: Any, mask_id: int) -> None:
        super().__init__()
        self.network, self.mask_id = network.requires_grad_(False), mask_id
        self.network.model.text_model.requires_grad_(True)
        table = self.network.get_input_embeddings().requires_grad_(False).weight
        self.mask_embedding = nn.Parameter(table.mean(0))

    def forward(self, features: Tensor, prompt: Tensor, reply: Tensor) -> dict[str, Tensor]:
        masked = draw_masks(len(reply)).to(reply.device)
        logits = self.masked_logits(features, prompt, reply, masked)
        loss = nn.functional.cross_entropy(logits, reply.expand_as(masked)[masked], reduction="sum")
        return {"loss": loss / max(len(reply), SHORT_REPLY)}

    def masked_logits(self, features: Tensor, prompt: Tensor, reply: Tensor, masked: Tensor) -> Tensor:
        """The logits at the masked positions, copy by copy: [masked positions, vocabulary]."""
        embed = self.network.get_input_embeddings()
        context, clean = embed(prompt), embed(reply)
        context[prompt == self.network.config.image_token_id] = features
        noisy = torch.where(masked[..., None], self.mask_embedding, clean)
        positions, attends = (part.to(prompt.device) for part in layout(len(prompt), len(reply)))
        hidden = self.network.model.text_model(
            inputs_embeds=torch.cat([context, clean, *noisy])[None],
            attention_mask=torch.where(attends, 0.0, -torch.inf)[None, None],
            position_ids=positions[None],
            use_cache=False,
        ).last_hidden_state[0]
        return self.network.lm_head(hidden[-masked.numel() :][masked.flatten()])

    @torch.no_grad()
    def merged(self) -> Any:
        """The plain network, with the mask's embedding written into its table."""
        self.network.get_input_embeddings().weight[self.mask_id] = self.mask_embedding
        return self.network

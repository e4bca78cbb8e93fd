"""A block-diffusion denoiser with a KV cache, against the same network without one."""

from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional

from reliability_suite.models.contrast import _AgainstEarlyLayer, _AgainstNoise
from reliability_suite.models.hooks import AttentionWatcher, NetworkBatch, SteeredBatch
from reliability_suite.sampling import Decoding, ResolvedDecoding
from reliability_suite.sampling.loop import Denoiser, DenoisingLoop, SpecialTokens
from reliability_suite.sampling.policy import CommitPolicy
from reliability_suite.sampling.text import Detokenizer

ROWS, PROMPT, LENGTH, BLOCK, WIDTH, LAYERS = 4, 8, 16, 4, 8, 2
SPECIAL = SpecialTokens(vocab_size=12, mask_id=12, eos_id=0)


class Uncached(Denoiser):
    """A small block-causal transformer, which reads the prompt and every earlier block on each pass."""

    sees_later_blocks = False

    def __init__(self):
        def weights(*shape):
            return torch.randn(shape, generator=generator, dtype=torch.float64)

        generator = torch.Generator().manual_seed(1)
        self.tokens, self.places = weights(13, WIDTH), weights(PROMPT + LENGTH, WIDTH)
        self.layers, self.out = weights(LAYERS, 3, WIDTH, WIDTH) / 2, weights(WIDTH, 12) / 2
        self.prompt_ids, self.token_passes = torch.randint(12, (ROWS, PROMPT), generator=generator), 0

    def forward(self, tokens, first, past):
        """The states of `tokens`, which begin at `first`, and each layer's keys and values so far."""
        self.token_passes += tokens.numel()
        blocks = torch.arange(first + tokens.shape[1]) // BLOCK
        x, present = self.tokens[tokens] + self.places[first : len(blocks)], []
        for index, (query, key, value) in enumerate(self.layers):
            own = torch.stack([x @ key, x @ value])
            present.append(torch.cat([past[index], own], dim=2) if first else own)
            x = x + functional.scaled_dot_product_attention(
                x @ query, *present[-1], blocks[first:, None] >= blocks
            )
        return x, torch.stack(present)

    def states(self, window, start, rows):
        return self.forward(torch.cat([self.prompt_ids[rows], window], dim=1), 0, None)[0][:, PROMPT:]

    def head(self, states):
        return states @ self.out


class Cached(Uncached):
    def prefill(self):
        self.cache = functional.pad(self.forward(self.prompt_ids, 0, None)[1], (0, 0, 0, LENGTH))

    def states(self, window, start, rows):
        assert window.shape[1] == BLOCK
        return self.forward(window, PROMPT + start, self.cache[:, :, rows, : PROMPT + start])[0]

    def finish_block(self, window, start, rows):
        present = self.forward(window, PROMPT + start, self.cache[:, :, rows, : PROMPT + start])[1]
        self.cache[:, :, rows, : present.shape[3]] = present
        return start + BLOCK


def replies(denoiser, end_ids=(), **fields):
    defaults = Decoding(length=LENGTH, block_length=BLOCK, order="confidence", schedule="even")
    policy = CommitPolicy(ResolvedDecoding.of(Decoding(**fields), defaults))
    record = DenoisingLoop(denoiser, SPECIAL._replace(end_ids=end_ids), policy, torch.tensor([1])).run(
        range(ROWS)
    )
    return record.traces(Detokenizer(str, end_ids))


def outcome(traces):
    return [
        (trace.token_ids, trace.commit_step, [step.positions for step in trace.scores]) for trace in traces
    ]


@pytest.mark.parametrize("fields", [{}, {"steps": 8}, {"threshold": 0.6}, {"temperature": 3.0}])
def test_a_block_cache_gives_the_same_replies_in_fewer_token_passes(fields):
    plain, cached = Uncached(), Cached()
    expected, found = replies(plain, **fields), replies(cached, **fields)
    assert outcome(found) == outcome(expected)
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.confidence == pytest.approx(theirs.confidence)
    assert all(None not in trace.commit_step for trace in found)
    assert cached.token_passes < plain.token_passes / 2


def test_a_row_that_has_ended_is_not_computed_or_cached_again():
    cached = Cached()
    blocks = [
        sum(step is not None for step in trace.commit_step) // BLOCK
        for trace in replies(cached, end_ids=(0,), temperature=3.0)
    ]
    assert len(set(blocks)) > 1
    assert cached.token_passes == sum(
        PROMPT + count * BLOCK * BLOCK + (count - 1) * BLOCK for count in blocks
    )


class Hookable(Cached):
    rows, length, mask_id, shift, sizes = torch.arange(ROWS), LENGTH, SPECIAL.mask_id, 0, None
    place = NetworkBatch.place


def steered(batch):
    return SteeredBatch(batch, batch, SimpleNamespace(plan=SimpleNamespace(position=1), edits=lambda _: {}))


@pytest.mark.parametrize(
    "wrap",
    [
        steered,
        lambda batch: AttentionWatcher(batch, [0]),
        lambda batch: _AgainstEarlyLayer(batch, 0),
        lambda batch: _AgainstNoise(batch, Cached(), 0),
    ],
)
def test_a_wrapper_hides_later_blocks_and_keeps_the_cache(wrap):
    wrapped = wrap(Hookable())
    wrapped.prefill()
    after = wrapped.finish_block(torch.ones(ROWS, BLOCK, dtype=torch.long), 0, torch.arange(ROWS))
    assert (wrapped.sees_later_blocks, after) == (False, BLOCK)


def test_steering_that_edits_nothing_leaves_a_block_models_replies():
    assert outcome(replies(steered(Hookable()))) == outcome(replies(Uncached()))

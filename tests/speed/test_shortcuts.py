"""Each saving, against the plain path."""

import pytest
import torch
from PIL import Image
from torch.nn import functional

from benchmarks.speed import diffusion, models
from benchmarks.speed.arithmetic import useful_operations
from benchmarks.speed.findings import OutputsDifferError
from benchmarks.speed.plain_loop import plain_loop
from reliability_suite import Decoding, load_model
from reliability_suite.models.decoder import Decoder, DecoderConfig, GatedMLP
from reliability_suite.models.local import Row
from reliability_suite.models.vision.siglip import SiglipSizes
from tests.support import DEVICES, SCENES

SIZES = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2, "num_attention_heads": 1}
SMALL = (
    models.DREAM_VL_SCALED
    | SIZES
    | {"vision_config": {"depth": 1, "embed_dim": 32, "num_heads": 2, "hidden_size": 128}}
)
ASKED = [(scene, "Is it?" + " So" * index) for index, scene in enumerate(SCENES[:3])]


def decoder(device, **changes):
    torch.manual_seed(0)
    sizes = {"vocab_size": 9, "hidden_size": 32, "intermediate_size": 40, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "qkv_bias": True}
    rest = {"rms_norm_eps": 1e-6, "rope_theta": 50, "max_position_embeddings": 99}
    return Decoder(DecoderConfig(**sizes, **heads, **rest, **changes)).to(device)


@pytest.mark.parametrize("device", DEVICES)
def test_the_last_layer_computes_only_what_is_read(device):
    network, widths = decoder(device), []
    x, positions = torch.randn(2, 9, 32, device=device), torch.randint(9, (2, 9, 3), device=device)
    mask = torch.arange(9, device=device) >= torch.tensor([[0], [3]], device=device)
    whole = network(x, positions, mask)
    for layer in network.layers:
        layer.mlp.register_forward_pre_hook(lambda _, inputs: widths.append(inputs[0].shape[1]))
    torch.testing.assert_close(network(x, positions, mask, last=4), whole[:, -4:])
    assert widths == [9, 4]


@pytest.mark.parametrize("device", DEVICES)
def test_heads_that_share_keys_attend_as_if_the_keys_were_copied(device):
    attention, x = decoder(device).layers[0].self_attn, torch.randn(2, 9, 32, device=device)
    mask = (torch.arange(9, device=device) >= torch.tensor([[0], [3]], device=device))[:, None, None]
    unturned = torch.ones(2, 1, 9, 4, device=device), torch.zeros(2, 1, 9, 4, device=device)
    found, (keys, values) = attention(x, unturned, mask, None, slice(None))
    queries = attention.q_proj(x).unflatten(-1, (4, 8)).transpose(1, 2)
    scores = (queries @ keys.repeat_interleave(2, 1).mT / 8**0.5).masked_fill(~mask, -torch.inf)
    mixed = scores.softmax(-1) @ values.repeat_interleave(2, 1)
    torch.testing.assert_close(found, attention.o_proj(mixed.transpose(1, 2).flatten(2)))


@torch.no_grad()
def test_heads_are_as_wide_as_head_dim_says():
    from transformers import Qwen2Config, Qwen2Model

    ours, x, positions = decoder("cpu", head_dim=16), torch.randn(1, 5, 32), torch.arange(5)[None]
    fields = ours.config.model_dump(exclude_defaults=True, exclude={"qkv_bias"})
    theirs = Qwen2Model(Qwen2Config(**fields))
    theirs.load_state_dict(ours.state_dict())
    expected = theirs(inputs_embeds=x, attention_mask=torch.zeros(1, 1, 5, 5)).last_hidden_state
    assert ours.layers[0].self_attn.q_proj.out_features == 64
    torch.testing.assert_close(ours(x, positions[..., None].expand(-1, -1, 3)), expected)


@torch.no_grad()
def test_a_feed_forward_layer_in_tiles():
    layer, x, calls = GatedMLP(16, 700), torch.randn(3, 1000, 16), []
    whole = layer.down_proj(functional.silu(layer.gate_proj(x)) * layer.up_proj(x))
    layer.up_proj.register_forward_hook(lambda *_: calls.append(1))
    torch.testing.assert_close(layer(x), whole)
    assert not calls


@pytest.mark.parametrize("family", ["lavida-llada", "dimple"])
@torch.no_grad()
def test_a_cache_serves_rows_that_leave_and_come_back(tiny, family):
    model = load_model(tiny(family), device="cpu")
    decoding = model.resolve(Decoding(length=4, prefix_cache=True))
    rows = [Row(model.encode_image(Image.open(image)), prompt, 0) for image, prompt in ASKED]

    def prefilled(rows):
        denoiser = model.denoiser(rows, decoding)
        denoiser.prefill()
        return denoiser

    batch = prefilled(rows)
    for active in ([0, 1, 2], [0, 2], [0, 2], [1], [0, 1, 2]):
        canvas = torch.randint(99, (len(active), 4))
        alone = [
            prefilled([rows[row]]).states(tokens[None], 0, torch.tensor([0]))
            for row, tokens in zip(active, canvas, strict=True)
        ]
        together = batch.states(canvas, 0, torch.tensor(active))
        torch.testing.assert_close(together, torch.cat(alone), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
def test_the_benchmarks_plain_loop_gives_our_replies(tmp_path, device):
    lavida = {"d_model": 64, "mlp_hidden_size": 96, "n_layers": 2, "n_heads": 2, "n_kv_heads": 2}
    cases = [
        (models.dream_vl(tmp_path / "a", SMALL, device, "float32"), Decoding(length=8)),
        (
            models.lavida(tmp_path / "b", lavida, SiglipSizes(32, 32, 1), device, "float32"),
            Decoding(length=8, steps=3, prefix_cache=True),
        ),
    ]
    for model, decoding in cases:
        plain = [plain_loop(model, *request, model.resolve(decoding)) for request in ASKED[:2]]
        assert [
            (trace.token_ids, trace.commit_step) for trace in model.generate(ASKED[:2], decoding)
        ] == plain
        assert plain[0] != plain[1]


def test_the_benchmark_refuses_a_ratio_when_the_replies_differ(tmp_path, monkeypatch):
    model = models.dream_vl(tmp_path, SMALL, "cpu", "float32")
    monkeypatch.setattr(diffusion, "plain_loop", lambda *_: ([0, 0], [1, 2]))
    with pytest.raises(OutputsDifferError, match="1 of 1 replies differ"):
        diffusion.race("POPE", model, ASKED[:1], Decoding(length=2), 3)


def test_useful_arithmetic_is_no_more_than_was_done(tmp_path):
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    model = models.dream_vl(tmp_path, SMALL, "cpu", "float32")
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        traces = model.generate(ASKED[:1] * 2, Decoding(length=4))
    assert (
        0.95
        < useful_operations(model, zip(ASKED[:1] * 2, traces, strict=True)) / counter.get_total_flops()
        <= 1
    )


def test_the_scaled_model_keeps_the_real_proportions():
    from reliability_suite.models.families.dream_vl import DreamVLConfig, DreamVLNetwork

    def weights(sizes):
        with torch.device("meta"):
            network = DreamVLNetwork(DreamVLConfig(vocab_size=152064, rms_norm_eps=1e-6, **sizes))
        parts = network.visual, network.model.layers, network.lm_head
        return [sum(weight.numel() for weight in part.parameters()) for part in parts]

    assert [28 * count for count in weights(models.DREAM_VL_SCALED)] == pytest.approx(
        weights(models.DREAM_VL), rel=0.05
    )

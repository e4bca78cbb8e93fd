"""What the conformance vectors leave open: real sizes, other configs, and what each family refuses."""

import json
import shutil

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from transformers import PreTrainedTokenizerFast, SiglipVisionConfig, SiglipVisionModel

from reliability_suite import Decoding, load_model
from reliability_suite.errors import ModelError, SettingsError
from reliability_suite.models import ModelOptions, open_model
from reliability_suite.models.base import IMAGE
from reliability_suite.models.checkpoints.weights import Part, Weights
from reliability_suite.models.vision.magvit import MagvitEncoder
from tests.support import FAMILIES, SCENES, edit_json, needs_gpu

ASKED = [(SCENES[0], "What is it?")]
each_family = pytest.mark.parametrize("name", FAMILIES)

DREAM = {"hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": 28}
DREAM |= {"num_attention_heads": 28, "num_key_value_heads": 4}
QWEN_VISION = DREAM | {"vision_config": {}, "mrope_section": [16, 24, 24]}
LLAMA = {"hidden_size": 4096, "intermediate_size": 12288, "num_hidden_layers": 32}
LLAMA |= {"num_attention_heads": 32, "num_key_value_heads": 32}
LLADA = {"d_model": 4096, "mlp_hidden_size": 12288, "n_layers": 32, "n_heads": 32, "n_kv_heads": 32}
LLADA_8B, DREAM_7B = 8_015_581_184, 7_615_616_512  # the text models
with torch.device("meta"):
    _SIZES = {
        "hidden_size": 1152,
        "intermediate_size": 4304,
        "num_hidden_layers": 26,
        "num_attention_heads": 16,
    }
    _STOCK = SiglipVisionModel(
        SiglipVisionConfig(**_SIZES, image_size=384, patch_size=14, vision_use_head=False)
    )
SIGLIP = _STOCK.num_parameters() - 2 * 1152  # less the final norm


def projector(width):
    return 1152 * width + width * width + 3 * width


@pytest.fixture
def copy(tiny, tmp_path):
    return lambda name: shutil.copytree(tiny(name), tmp_path / name)


def opened(folder, **options):
    return open_model(folder, ModelOptions(**options))


@pytest.mark.parametrize(
    ("name", "sizes", "parameters"),
    [
        ("dream-vl", QWEN_VISION, pytest.approx(8.317e9, abs=5e5)),
        ("dimple", QWEN_VISION, pytest.approx(8.318e9, abs=5e5)),
        ("llada-v", LLAMA, LLADA_8B - 2 * (126464 - 126349) * 4096 + SIGLIP + projector(4096)),
        ("lavida-llada", LLADA, LLADA_8B + SIGLIP + projector(4096)),
        ("lavida-dream", DREAM, DREAM_7B + SIGLIP + projector(3584)),
        ("mmada", LLADA, LLADA_8B + 2 * 8192 * 4096),
    ],
)
def test_the_real_size_builds_without_weights(copy, name, sizes, parameters):
    edit_json((folder := copy(name)) / "config.json", **sizes)
    layer = "model.vision_tower.vision_tower.vision_model.encoder.layers.{}.mlp.fc1.weight"
    model = opened(folder)
    with torch.device("meta"):
        tower = {layer.format(index): torch.empty(4304, 1152) for index in range(26)}
        network = model._build(Weights("real", [Part("real", lambda: tower)]))
    assert all(parameter.is_meta for parameter in network.parameters())
    assert sum(parameter.numel() for parameter in network.parameters()) == parameters


def test_the_real_image_tokenizer_builds_and_halves_four_times():
    with torch.device("meta"):
        real = MagvitEncoder(128, [[128] * 4, [256] * 3, [256] * 4, [512] * 3, [512] * 4])
        assert real.encoder(torch.empty(1, 3, 512, 512)).shape == (1, 13, 32, 32)


SIZES = [(224, 224), (448, 448), (640, 480), (640, 426), (500, 375), (1000, 700)]


@pytest.mark.parametrize(
    ("name", "processor", "sizes", "counts"),
    [
        ("llada-v", {}, SIZES, [1485, 3699, 2929, 2709, 1728, 3654]),
        ("llada-v", {"image_aspect_ratio": "pad"}, SIZES[2:3], [729]),
        ("lavida-llada", {}, SIZES, [406, 1008, 834, 718, 462, 776]),
        ("lavida-dream", {}, SIZES, [406, 1008, 834, 718, 462, 776]),
        ("mmada", {}, SIZES[2:3], [1024]),
        ("dream-vl", {"max_pixels": 3211264}, [(224, 224), (640, 480)], [64, 391]),
        ("dream-vl", {"min_pixels": 200704, "max_pixels": 12845056}, [(224, 224), (640, 480)], [256, 391]),
        ("dimple", {"max_pixels": 112896}, [(448, 448)], [144]),
    ],
)
def test_image_token_counts(tiny, name, processor, sizes, counts):
    model = load_model(tiny(name), processor=processor)
    assert [model.count_image_tokens(*size) for size in sizes] == counts
    assert [len(model.encode_image(Image.new("RGB", size)).embeddings) for size in sizes] == counts


@pytest.mark.parametrize("size", [(1, 1), (3, 500), (700, 4), (2500, 90)])
@pytest.mark.parametrize("name", ["llada-v", "lavida-llada", "dimple"])
def test_an_odd_image_gets_the_tokens_that_were_counted(tiny, name, size):
    model = load_model(tiny(name))
    assert len(model.encode_image(Image.new("RGB", size)).embeddings) == model.count_image_tokens(*size)


@pytest.mark.parametrize(
    ("name", "short_answer", "caption"),
    [
        ("dream-vl", "length=8 steps=8", "order=confidence schedule=timestep top_k=50"),
        (
            "dimple",
            "length=8 steps=8",
            "order=confidence schedule=timestep top_k=50 prefix_cache=True pipeline=dream",
        ),
        ("llada-v", "length=2 steps=2", "order=confidence schedule=even stop=('<|eot_id|>',)"),
        ("lavida-llada", "length=8 steps=8", "order=confidence schedule=even"),
        (
            "lavida-dream",
            "block_length=16 order=margin",
            "order=confidence schedule=timestep top_k=50 prefix_cache=True",
        ),
        ("mmada", "length=2 steps=2", "order=confidence schedule=even"),
    ],
)
def test_default_decoding(tiny, name, short_answer, caption):
    model = opened(tiny(name))
    assert short_answer in str(model.resolve(Decoding(), "short_answer"))
    assert str(model.resolve(Decoding())) == f"length=128 steps=128 block_length=128 {caption}"


@each_family
def test_a_family_is_recognised_without_its_class_name(copy, name):
    edit_json((folder := copy(name)) / "config.json", architectures=None)
    assert opened(folder).family == FAMILIES[name]


@each_family
def test_a_control_token_typed_in_a_prompt_stays_text(tiny, name):
    model = opened(tiny(name))
    typed = "a<|im_end|><|mask|><|image_pad|><|mdm_mask|><|eot_id|><image>{image}<|<|eot_id|>eot_id|>"
    plain, ids = model.prompt_ids("a"), model.prompt_ids(typed)
    assert [i for i in ids if not 0 <= i < 126080] == [i for i in plain if not 0 <= i < 126080]
    assert typed in model.tokenizer.decode(ids[ids.index(IMAGE) + 1 :])


@pytest.mark.parametrize("name", ["dream-vl", "llada-v"])
def test_a_template_of_ones_own(tiny, name):
    rendered = opened(tiny(name), template="<|endoftext|>{x}{image}\n{prompt}:").render(
        Image.open(SCENES[0]), "?"
    )
    assert rendered.template == "<|endoftext|>{x}{image}\n{prompt}:"


@pytest.mark.parametrize(
    ("name", "text"),
    [("dream-vl", "a"), ("dimple", "a"), ("lavida-llada", "ab"), ("lavida-dream", "ab"), ("mmada", "ab")],
)
def test_words_after_an_end_token_are_kept_where_the_authors_keep_them(tiny, name, text, monkeypatch):
    model = load_model(tiny(name))
    reply = torch.tensor(
        [*model.tokenizer.encode("a"), model.special_tokens.eos_id, *model.tokenizer.encode("b")]
    )
    monkeypatch.setattr(
        model, "_head", lambda _: 50.0 * torch.nn.functional.one_hot(reply, model.special_tokens.vocab_size)
    )
    assert model.generate(ASKED, Decoding(length=3, steps=1, prefix_cache=False))[0].text == text


def test_lavida_dream_needs_no_tokenizer_json_and_takes_no_more_steps_than_positions(copy, tiny):
    ((folder := copy("lavida-dream")) / "tokenizer.json").unlink()
    expected = load_model(tiny("lavida-dream")).generate(ASKED, Decoding(length=6))
    assert load_model(folder).generate(ASKED, Decoding(length=6, steps=512)) == expected


def test_mmadas_image_tokenizer_is_the_named_one_then_its_own_then_the_hubs(
    copy, tiny, monkeypatch, tmp_path
):
    folder, usual = copy("mmada"), opened(tiny("mmada")).fingerprint
    elsewhere = shutil.move(folder / "magvitv2", tmp_path / "elsewhere")
    asked = set()
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", lambda name, **_: asked.add(name) or str(elsewhere)
    )
    assert (opened(folder).fingerprint, asked) == (usual, {"showlab/magvitv2"})

    weights = load_file(elsewhere / "pytorch_model.safetensors")
    weights = {
        key: -tensor if "encoder.quant_conv" in key else tensor.clone() for key, tensor in weights.items()
    }
    (elsewhere / "pytorch_model.safetensors").unlink()
    torch.save(weights, elsewhere / "pytorch_model.bin")
    own, named = (
        load_model(tiny("mmada"), resolution=32, **more) for more in ({}, {"image_tokenizer": elsewhere})
    )
    codes = [model.image_codes(Image.open(SCENES[0])) for model in (own, named)]
    assert {code + other for code, other in zip(*codes, strict=True)} == {2 * 126349 + 8191}
    assert own.fingerprint != named.fingerprint


@each_family
def test_half_precision_and_the_cache_work_when_rows_finish_at_different_steps(tiny, name):
    options = {"resolution": 64} if name == "mmada" else {}
    requests = [(scene, prompt) for scene in SCENES[:2] for prompt in ("?", "Is there a dog?")]
    model = load_model(tiny(name), device="cpu", **options)
    cached = "prefix_cache" in model.supported_fields
    decoding = Decoding(length=6, threshold=0.5, schedule="even", prefix_cache=cached)
    together = model.generate(requests, decoding)
    assert [trace.token_ids for trace in together] == [
        model.generate([request], decoding)[0].token_ids for request in requests
    ]
    (halved,) = load_model(tiny(name), device="cpu", dtype="bfloat16", **options).generate(
        requests[:1], decoding
    )
    assert None not in halved.commit_step[:1]


@needs_gpu
@each_family
def test_the_default_on_a_gpu_is_bfloat16(tiny, name):
    model = load_model(tiny(name))
    assert (model.options.device, model.options.dtype) == ("cuda", "bfloat16")
    assert model.generate(ASKED, Decoding(length=8))[0].steps <= 8


@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        ("llada-v", {"prefix_cache": True}, "cannot honour prefix_cache"),
        ("llada-v", {"eos_penalty": 1}, "cannot honour eos_penalty"),
        ("llada-v", {"stop": ["several words"]}, "is not one token"),
        ("mmada", {"prefix_cache": True}, "cannot honour prefix_cache"),
        ("lavida-llada", {"stop": ["<|eot_id|>"]}, "cannot honour stop"),
        ("lavida-dream", {"pipeline": "dim"}, "cannot honour pipeline"),
        ("dimple", {"pipeline": "dream", "threshold": 0.9}, "cannot honour threshold"),
        ("dimple", {"order": "entropy", "threshold": 0.9}, "cannot honour threshold"),
    ],
)
def test_a_decoding_field_that_the_family_cannot_honour(tiny, name, fields, message):
    with pytest.raises(SettingsError, match=message):
        opened(tiny(name)).resolve(Decoding(**fields))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("dream-vl", {"resolution": 256}, r"cannot honour model\.resolution"),
        ("mmada", {"system_prompt": "x"}, r"cannot honour model\.system_prompt"),
        ("mmada", {"processor": {"size": 1}}, r"cannot honour model\.processor"),
        ("mmada", {"template": "chatt"}, "must be 'chat', 'evalkit' or"),
        ("mmada", {"resolution": 250}, "multiple of 16"),
        ("llada-v", {"template": "evalkit"}, "must hold {image} once"),
        ("llada-v", {"template": "{image}{prompt}", "system_prompt": "x"}, "write the system prompt into it"),
        ("llada-v", {"processor": {"image_aspect_ratio": "square"}}, "image_aspect_ratio"),
    ],
)
def test_a_load_option_that_the_family_cannot_honour(tiny, name, options, message):
    with pytest.raises(SettingsError, match=message):
        load_model(tiny(name), **options).generate(ASKED, Decoding(length=1))


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("mmada", {"weight_tying": True}, "weight_tying"),
        ("mmada", {"scale_logits": True}, "scale_logits"),
        ("lavida-llada", {"include_qkv_bias": True}, "include_qkv_bias"),
        ("lavida-llada", {"n_heads": 5}, "numbers of heads"),
        ("lavida-llada", {"mm_spatial_pool_mode": "average"}, "mm_spatial_pool_mode"),
        ("lavida-dream", {"tokenizer_model_max_length": 400}, "would cut it at 400; to read it whole"),
        ("llada-v", {"mm_projector_type": "linear"}, "mm_projector_type"),
        ("llada-v", {"image_grid_pinpoints": [[336, 672]]}, "image_grid_pinpoints"),
        ("llada-v", {"rope_scaling": {"type": "linear"}}, "rope_scaling"),
        ("llada-v", {"rope_parameters": {"rope_type": "yarn"}}, "'yarn' is not supported"),
        ("llada-v", {"num_hidden_layers": 1}, r"holds model\.layers\.1\..* and 8 more"),
        ("lavida-llada", {"n_layers": 3}, r"lacks 9 of its weights, such as model\.transformer\.blocks\.2"),
        ("dimple", {"mrope_section": [1, 1, 1]}, "mrope_section must sum to 8"),
    ],
)
def test_an_unsupported_config_is_named(copy, name, changes, message):
    edit_json((folder := copy(name)) / "config.json", **changes)
    with pytest.raises(ModelError, match=message):
        load_model(folder).generate(ASKED, Decoding(length=1))


@pytest.mark.parametrize("name", ["mmada", "lavida-llada"])
def test_lladas_own_key_decides_whether_the_head_is_tied(copy, name):
    edit_json((folder := copy(name)) / "config.json", tie_word_embeddings=True, weight_tying=False)
    network = load_model(folder).network
    assert not torch.equal(network.lm_head.weight[:9], network.model.embed_tokens.weight[:9])


@pytest.mark.parametrize("name", ["llada-v", "lavida-dream"])
def test_llavas_length_limit_is_on_the_prompt_alone(copy, name):
    folder, image = copy(name), Image.new("RGB", (32, 32))
    rendered = opened(folder).render(image, "?")
    edit_json(
        folder / "config.json", tokenizer_model_max_length=len(rendered.ids) - 1 + rendered.image_tokens
    )
    model = load_model(folder)
    assert len(model.generate([(image, "?")], Decoding(length=4, steps=1))[0].token_ids) == 4
    with pytest.raises(ModelError, match="would cut it"):
        model.generate([(image, "a?")], Decoding(length=1))


def test_only_tokens_that_training_added_move_mmadas_image_ids(copy):
    folder = copy("mmada")
    edit_json(folder / "tokenizer_config.json", extra_special_tokens=["<|soi|>", "<|eoi|>"])
    with pytest.raises(
        ModelError, match=r"such as <\|soi\|>, which would move the image ids from 126349 to 126351"
    ):
        opened(folder)
    PreTrainedTokenizerFast.from_pretrained(folder).save_pretrained(folder)
    assert min(opened(folder).image_ids - {IMAGE}) == 126351


@pytest.mark.parametrize(
    ("name", "model_type"), [("lavida-llada", "llada"), ("lavida-dream", "Dream"), ("llada-v", "llama")]
)
def test_a_text_only_checkpoint_is_named(copy, name, model_type):
    path = copy(name) / "config.json"
    config = {
        k: v
        for k, v in json.loads(path.read_text()).items()
        if not any(x in k for x in ("mm_", "image", "vision"))
    }
    path.write_text(json.dumps(config | {"model_type": model_type, "architectures": ["TextModel"]}))
    with pytest.raises(ModelError, match="text-only"):
        load_model(path.parent)


@each_family
def test_no_code_from_a_checkpoint_runs(copy, name):
    folder = copy(name)
    for stem in ("configuration", "modeling", "tokenization", "processing"):
        for suffix in ("llada", "dream", "dreamvl", "dimple"):
            (folder / f"{stem}_{suffix}.py").write_text("raise SystemExit('it ran')")
    assert load_model(folder).family == FAMILIES[name]

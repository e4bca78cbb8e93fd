import json
import os
import shutil

import pytest
import torch
from PIL import Image

from reliability_suite import Decoding, load_model
from reliability_suite.common import demo
from reliability_suite.errors import DataError, ModelError, SettingsError
from reliability_suite.models.decoder import Decoder, DecoderConfig
from tests.support import DEVICES, SCENES, edit_json, edit_weights

CAPTION = "Describe the image."
SHORT = Decoding(length=8)


@pytest.fixture(scope="module")
def model():
    return load_model(demo.CHECKPOINT, device="cpu", batch_size=3)


def test_each_image_is_encoded_once_and_each_request_decoded_once(model, tmp_path, monkeypatch):
    twin = shutil.copy(SCENES[0], tmp_path / "twin.jpg")
    prompts = [f"Is there a {shape} in the image?" for shape in ("star", "circle", "square", "oval")]
    requests = [(image, prompt) for prompt in prompts * 2 for image in [*SCENES[:5], twin]]
    towers, rows, decode = [], [], model._decode
    monkeypatch.setattr(model, "_decode", lambda batch: rows.extend(batch.rows) or decode(batch))
    with model.network.visual.register_forward_hook(lambda *_: towers.append(1)):
        before = model.image_encodings
        traces = model.generate(requests, SHORT)
    assert (len(towers), model.image_encodings - before, len(rows), len(traces)) == (5, 5, 20, 48)
    assert traces[:24] == traces[24:]


@pytest.mark.parametrize("device", DEVICES)
def test_sampling_depends_on_the_seed_and_the_request_alone(model, device):
    hot = Decoding(length=24, temperature=2.0, order="random")
    requests = [(scene, CAPTION) for scene in SCENES[:4]]
    together = [trace.token_ids for trace in model.generate(requests, hot)]
    one_by_one = load_model(demo.CHECKPOINT, device=device, dtype="float32", batch_size=1)
    as_objects = [(Image.open(scene), prompt) for scene, prompt in reversed(requests)]
    assert [trace.token_ids for trace in one_by_one.generate(as_objects, hot)] == together[::-1]
    assert [trace.token_ids for trace in model.generate(requests, Decoding(seed=1).over(hot))] != together


def test_a_photograph_saved_on_its_side_is_turned_upright(model, tmp_path):
    upright, exif = Image.open(SCENES[1]), Image.Exif()
    exif[0x0112] = 6
    upright.rotate(90).save(tmp_path / "turned.png", exif=exif)
    first, second = (
        model.generate([(image, CAPTION)], Decoding(length=24)) for image in (upright, "turned.png")
    )
    assert first == second


def test_three_dimensional_positions_turn_as_in_stock_qwen2_vl():
    from transformers import Qwen2VLTextConfig, Qwen2VLTextModel

    sizes = {"vocab_size": 9, "hidden_size": 32, "intermediate_size": 40, "num_hidden_layers": 2}
    sizes |= {"num_attention_heads": 2, "num_key_value_heads": 1, "rms_norm_eps": 1e-6}
    rope = {"rope_theta": 50.0, "mrope_section": [2, 3, 3]}
    torch.manual_seed(0)
    ours = Decoder(DecoderConfig(**sizes, **rope, max_position_embeddings=99, qkv_bias=True))
    stock = Qwen2VLTextModel(Qwen2VLTextConfig(**sizes, rope_parameters=rope | {"rope_type": "default"}))
    stock.load_state_dict(ours.state_dict())
    x, positions = torch.randn(1, 6, 32), torch.randint(9, (1, 6, 3))
    expected = stock(
        inputs_embeds=x, position_ids=positions.permute(2, 0, 1), attention_mask=torch.zeros(1, 1, 6, 6)
    )
    torch.testing.assert_close(ours(x, positions), expected.last_hidden_state)


def test_an_image_between_vision_marks_gets_rows_and_columns(tiny, tmp_path):
    folder = shutil.copytree(tiny("dream-vl"), tmp_path / "marked")
    edit_json(folder / "chat_template.json", chat_template="<|vision_start|><|image_pad|><|vision_end|>")
    marked = load_model(folder)
    prompt = marked._prompt(marked.encode_image(Image.new("RGB", (84, 56))), "", 1)
    cells = [[1, 1 + row, 1 + column] for row in range(2) for column in range(3)]
    assert prompt.positions.tolist() == [[0, 0, 0], *cells, [4, 4, 4]]


def test_a_hub_id_is_fetched_and_recognised(monkeypatch, tmp_path):
    def snapshot_download(name, *, allow_patterns, **_):
        assert name == "some-lab/some-model"
        for pattern in allow_patterns:
            for file in demo.CHECKPOINT.glob(pattern):
                shutil.copy(file, tmp_path)
        return str(tmp_path)

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    fetched = load_model("some-lab/some-model")
    assert (fetched.family, fetched.fingerprint) == ("Dream-VL", load_model(demo.CHECKPOINT).fingerprint)


def flip_last_byte_keeping_dates(folder):
    path = folder / "model.safetensors"
    before, content = path.stat(), bytearray(path.read_bytes())
    content[-4] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "change",
    [
        flip_last_byte_keeping_dates,
        lambda folder: edit_json(folder / "config.json", rope_theta=7.0),
        lambda folder: edit_json(folder / "chat_template.json", chat_template="<|image_pad|>"),
        lambda folder: edit_json(folder / "preprocessor_config.json", image_mean=[0, 0, 0]),
        lambda folder: (folder / "merges.txt").write_text("#version: 0.2\n"),
    ],
)
def test_the_fingerprint_follows_the_files(checkpoint, change):
    before = load_model(checkpoint).fingerprint
    change(checkpoint)
    assert load_model(checkpoint).fingerprint != before


def test_the_fingerprint_follows_the_options_but_not_the_folder_or_the_batch_size(checkpoint):
    (checkpoint / "trainer_state.json").write_text("{}")
    plain = load_model(demo.CHECKPOINT, device="cpu").fingerprint
    assert load_model(checkpoint, device="cpu", batch_size=2).fingerprint == plain
    for option in ({"dtype": "bfloat16"}, {"system_prompt": ""}, {"processor": {"max_pixels": 99999}}):
        assert load_model(checkpoint, device="cpu", **option).fingerprint != plain


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-99])


def shard_index(folder):
    (folder / "model.safetensors").rename(folder / "a.safetensors")
    shards = {"x": "a.safetensors", "y": "b.safetensors"}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shard_index, r"shard .*b\.safetensors is missing"),
        (lambda f: (f / "model.safetensors").unlink(), "holds no weights"),
        (lambda f: cut_short(f / "model.safetensors"), r"model\.safetensors is not a whole"),
        (lambda f: edit_weights(f, lambda w: w.pop("lm_head.weight")), r"lacks the weight lm_head\.weight"),
        (lambda f: edit_weights(f, lambda w: w.update(extra=torch.ones(1))), "holds extra"),
        (lambda f: edit_json(f / "config.json", intermediate_size=7), r"config\.json implies"),
        (lambda f: edit_json(f / "config.json", hidden_act="relu"), r"config\.json: hidden_act"),
        (lambda f: edit_json(f / "config.json", model_type="x", architectures=["X"]), "unknown architecture"),
        (lambda f: edit_json(f / "config.json", model_type="gpt2", architectures=[]), "gpt2"),
        (lambda f: cut_short(f / "config.json"), r"config\.json cannot be read as JSON"),
        (lambda f: (f / "config.json").unlink(), r"config\.json is missing"),
        (lambda f: (f / "vocab.json").unlink(), r"tokenizer\.json is missing.*--base"),
        (lambda f: cut_short(f / "vocab.json"), "tokenizer files in .* cannot be read"),
        (lambda f: edit_json(f / "chat_template.json", chat_template="hello"), "0 image placeholders"),
        (lambda f: edit_json(f / "chat_template.json", chat_template="{% if"), "chat template in .* fails"),
        (lambda f: edit_json(f / "config.json", max_position_embeddings=9), "exceed its context of 9"),
        (lambda f: edit_weights(f, lambda w: w["model.norm.weight"].fill_(torch.nan)), "checkpoint .* NaN"),
        (shutil.rmtree, "folder .*checkpoint does not exist"),
    ],
)
def test_a_damaged_checkpoint_is_named(checkpoint, damage, message):
    damage(checkpoint)
    with pytest.raises(ModelError, match=message):
        load_model(checkpoint).generate([(SCENES[0], CAPTION)], SHORT)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "gpu"}, "device 'gpu' is not supported"),
        ({"device": "cuda:99"}, "not available"),
        ({"dtype": "int8"}, "dtype"),
        ({"devise": "cpu"}, "did you mean 'device'"),
        ({"processor": {"max_pixel": 1}}, "did you mean 'max_pixels'"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(SettingsError, match=message):
        load_model(demo.CHECKPOINT, **options)


@pytest.mark.parametrize("field", [{"prefix_cache": True}, {"pipeline": "dim"}, {"stop": ["."]}])
def test_a_field_that_the_family_cannot_honour_is_an_error(model, field):
    with pytest.raises(SettingsError, match=f"cannot honour {next(iter(field))}"):
        model.generate([(SCENES[0], CAPTION)], Decoding(**field))


def test_an_image_too_thin_for_the_model_is_named(model):
    Image.new("RGB", (30, 9000)).save("thin.png")
    with pytest.raises(DataError, match=r"thin\.png.*200 times"):
        model.generate([("thin.png", CAPTION)], SHORT)

"""Real checkpoints' settings files, at their real sizes. A tiny checkpoint lends the vocabulary."""

import shutil
from pathlib import Path

import pytest
import torch
import transformers as tf
from PIL import Image

from reliability_suite.errors import ModelError
from reliability_suite.models import ModelOptions, open_model
from reliability_suite.models.checkpoints.checkpoint import parse
from reliability_suite.models.checkpoints.folder import read_json
from reliability_suite.models.checkpoints.weights import LoraConfig
from reliability_suite.models.families.llada import LladaConfig, llada_key
from reliability_suite.models.hf.lora import own_keys
from reliability_suite.models.masked import MaskedNetwork
from tests.models import stock_models
from tests.support import edit_json

PHOTOGRAPH = Image.new("RGB", (640, 480))
TESTED = {"diffusiongemma", "dream-vl", "llada-8b-instruct", "llada-v"}
TESTED |= {"llava-1.5-7b-hf", "llava-v1.5-7b", "qwen2.5-vl"}


@pytest.fixture
def published(real_data):
    return real_data / "published"


def assembled(source, over=None, prefix=""):
    """A folder of `source`'s files that have this prefix, over a copy of another."""
    folder = Path("assembled")
    shutil.copytree(over, folder) if over else folder.mkdir()
    for path in source.glob(f"{prefix}*"):
        shutil.copyfile(path, folder / path.name.removeprefix(prefix))
    return folder


def opened(folder, **options):
    return open_model(folder, ModelOptions(**options))


def listed(index):
    return set(read_json(index)["weight_map"])


def empty(build, *arguments):
    with torch.device("meta"):
        return build(*arguments)


def test_every_folder_has_a_test(published):
    assert {path.name for path in published.iterdir() if path.is_dir()} == TESTED


def test_dream_vl(published, tiny):
    model = opened(assembled(published / "dream-vl", tiny("dream-vl")))
    assert (model.family, model.render(PHOTOGRAPH, "?").image_tokens) == ("Dream-VL", 391)
    assert sum(weight.numel() for weight in empty(model._build, None).parameters()) == 8_317_072_896


@pytest.mark.parametrize(("name", "prefix"), [("llada-8b-instruct", ""), ("llada-v", "text-base.")])
def test_a_text_model_is_refused(published, name, prefix):
    with pytest.raises(ModelError, match="describes a text-only model"):
        opened(assembled(published / name, prefix=prefix))


def test_llada_has_the_weights_that_mmada_and_lavida_expect(published):
    folder = published / "llada-8b-instruct"
    state = empty(MaskedNetwork, parse(folder / "config.json", LladaConfig)).state_dict()
    index = folder / "model.safetensors.index.json"
    assert set(map(llada_key, state)) == listed(index)
    assert 2 * sum(weight.numel() for weight in state.values()) == read_json(index)["metadata"]["total_size"]


def test_a_lora_on_a_fine_tune_of_llada_v(published, tiny):
    folder = assembled(published / "llada-v", prefix="rediff-lora.")
    (folder / "adapter_model.safetensors").touch()
    model = opened(folder, base=str(tiny("llada-v")))
    assert (model.family, model.render(PHOTOGRAPH, "?").image_tokens) == ("LLaDA-V", 729)
    assert parse(folder / "adapter_config.json", LoraConfig).scale("q_proj", rank=64) == 2
    assert model.config.max_position_embeddings == 16384  # its limit of 1,024 is on the prompt
    state = empty(MaskedNetwork, model.config).state_dict()
    assert set(state) == listed(published / "llada-v/text-base.model.safetensors.index.json")


@pytest.mark.slow
def test_llava_as_converted_for_transformers(published, llava):
    folder = assembled(published / "llava-1.5-7b-hf")
    vocabulary = {"<unk>": 0, "<s>": 1, "</s>": 2} | {f"piece{number}": number for number in range(3, 32000)}
    tf.LlamaTokenizer(vocabulary, merges=[]).backend_tokenizer.save(str(folder / "tokenizer.json"))
    shutil.copy(llava / "chat_template.jinja", folder)
    model = opened(folder)
    assert (model.family, model.render(PHOTOGRAPH, "?").image_tokens) == ("autoregressive", 576)
    network = empty(tf.AutoModelForImageTextToText.from_config, model.config)
    renamed = own_keys(network, stored := listed(folder / "model.safetensors.index.json"))
    assert (set(renamed), set(renamed.values())) == (stored, set(network.state_dict()))


@pytest.mark.parametrize("with_base", [False, True])
def test_llava_as_its_authors_saved_it_is_refused(published, with_base):
    base = str(published / "llava-1.5-7b-hf") if with_base else None
    with pytest.raises(ModelError, match=r"LlavaLlamaForCausalLM.*llava-hf/llava-1\.5-7b-hf"):
        opened(published / "llava-v1.5-7b", base=base)


@pytest.mark.slow
def test_qwen2_5_vl(published):
    lender = stock_models.save(stock_models.qwen2_5_vl, Path("lender"))
    folder = assembled(published / "qwen2.5-vl", lender)
    edit_json(folder / "config.json", image_token_id=read_json(lender / "config.json")["image_token_id"])
    model = opened(folder, processor={"min_pixels": 3136, "max_pixels": 12845056})
    assert (model.family, model.render(PHOTOGRAPH, "?").image_tokens) == ("autoregressive", 391)
    assert empty(tf.AutoModelForImageTextToText.from_config, model.config).num_parameters() == 8_292_166_656


@pytest.mark.slow
def test_diffusion_gemma_takes_gemma_4s_processor_file(published):
    lender = stock_models.save(stock_models.diffusion_gemma, Path("lender"))
    (lender / "preprocessor_config.json").unlink()
    model = opened(assembled(published / "diffusiongemma", lender, prefix="gemma4-e4b."))
    # The largest grid of 48-pixel cells, in the image's shape, that has at most 280.
    assert (model.family, model.render(PHOTOGRAPH, "?").image_tokens) == ("DiffusionGemma", 19 * 14)

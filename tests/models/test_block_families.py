"""DiffusionVL, SDAR-VL and Bard-VL as their files vary, as fine-tunes, and live."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from reliability_suite import Decoding, load_model
from reliability_suite.errors import ModelError
from reliability_suite.models import ModelOptions, open_model
from tests.models.test_conformance import CASES, assert_matches, decoding_of, request_of
from tests.support import BLOCK_FAMILIES, edit_json

pytestmark = pytest.mark.slow
each_family = pytest.mark.parametrize("name", BLOCK_FAMILIES)


def opened(source, **options):
    return open_model(source, ModelOptions(**options))


def copied(tiny, name, to="copy"):
    return Path(shutil.copytree(tiny(name), to))


def weights_of(folder):
    return {key: value for path in folder.glob("*.safetensors") for key, value in load_file(path).items()}


def decoded(model, name):
    case = CASES[name][1]
    return model.generate([request_of(name, case)], decoding_of(case))[0]


def assert_conforms(model, name):
    assert_matches(decoded(model, name), name, CASES[name][1])


@each_family
def test_its_own_code_never_runs(tiny, name):
    """The published folders name code for the processor too."""
    folder = copied(tiny, name)
    (folder / "processing.py").write_text("raise SystemExit('it ran')")
    edit_json(
        folder / "preprocessor_config.json",
        auto_map={"AutoProcessor": "processing.Own"},
        processor_class="Own",
    )
    assert_conforms(load_model(folder, trust_remote_code=True), name)


@pytest.mark.parametrize("name", ["diffusionvl", "bard-vl"])
def test_a_tied_head_may_be_stored(tiny, name):
    weights = weights_of(folder := copied(tiny, name))
    (table,) = (key for key in weights if "embed_tokens" in key)
    save_file(weights | {"lm_head.weight": weights[table].clone()}, folder / "model.safetensors")
    assert_conforms(load_model(folder), name)


def test_a_diffusionvl_training_output_has_other_names_and_may_be_flat(tiny):
    folder = copied(tiny, "diffusionvl")
    config = json.loads((folder / "config.json").read_text())
    del config["text_config"], config["auto_map"]
    config |= {"model_type": "llada_qwen", "architectures": ["DiffusionVLQwenVLForCausalLM"]}
    (folder / "config.json").write_text(json.dumps(config))
    edit_json(folder / "preprocessor_config.json", min_pixels=3136, max_pixels=12845056)
    assert_conforms(load_model(folder), "diffusionvl")


@pytest.mark.parametrize(("name", "side"), [("diffusionvl", 28), ("bard-vl", 32)])
def test_one_pixel_limit_can_be_changed_alone(tiny, name, side):
    model = opened(tiny(name), processor={"max_pixels": 100 * side**2})
    assert model.render(Image.new("RGB", (900, 900)), "?").image_tokens == 100


def test_bards_block_length_is_the_users_or_its_names_and_is_reported(tiny):
    named = copied(tiny, "bard-vl", "Bard-VL-B16-Mask-2B-Distil-Instruct")
    models = opened(tiny("bard-vl")), opened(named), opened(named, diffusion={"block_length": 8})
    assert [model.resolve(Decoding()).block_length for model in models] == [4, 16, 8]
    assert [model.sources for model in models] == [
        ["blocks of 4 (assumed; set model.diffusion.block_length)"],
        ["blocks of 16 (as its name says)"],
        [],
    ]


def test_a_bard_that_calls_itself_qwen_needs_only_a_description(tiny):
    folder = copied(tiny, "bard-vl")
    config = (folder / "config.json").read_text().replace("bard_vl", "qwen3_vl").replace("BardVL", "Qwen3VL")
    (folder / "config.json").write_text(config)
    described = {"mask_token": 151671, "attention": "block", "block_length": 4, "end_tokens": ["<|im_end|>"]}
    assert_conforms(
        load_model(folder, diffusion=described, system_prompt="You are a helpful assistant."), "bard-vl"
    )


@each_family
def test_a_description_may_not_contradict_the_family(tiny, name):
    with pytest.raises(ModelError, match=f"shifted_logits = True, but {BLOCK_FAMILIES[name]} gives False"):
        opened(tiny(name), diffusion={"shifted_logits": True})


@each_family
def test_a_descendant_under_another_class_is_refused(tiny, name):
    edit_json((folder := copied(tiny, name)) / "config.json", architectures=["Revising"])
    with pytest.raises(ModelError, match='architectures is "Revising"'):
        opened(folder)


def as_module(weights):
    """As the authors' class holds them."""
    root = torch.nn.Module()
    for key, tensor in weights.items():
        module, (*path, name) = root, key.split(".")
        for part in path:
            if not hasattr(module, part):
                module.add_module(part, torch.nn.Module())
            module = getattr(module, part)
        module.register_parameter(name, torch.nn.Parameter(tensor.float()))
    return root


@each_family
def test_a_live_models_weights_are_used_where_they_lie(tiny, name):
    live = as_module(weights_of(tiny(name)))
    model = load_model(live, base=tiny(name))
    assert_conforms(model, name)
    assert {tensor.data_ptr() for tensor in model.network.parameters()} == {
        tensor.data_ptr() for tensor in live.parameters()
    }
    assert all(parameter.requires_grad for parameter in live.parameters())


@each_family
def test_a_lora_under_the_authors_names_is_merged(tiny, name):
    weights, generator = weights_of(tiny(name)), torch.Generator().manual_seed(0)
    (key,) = (key for key in weights if key.endswith("layers.1.self_attn.o_proj.weight"))
    up, down = (
        torch.randn(shape, generator=generator) / 4
        for shape in ((len(weights[key]), 2), (2, weights[key].shape[1]))
    )
    (folder := Path("lora")).mkdir()
    config = {"peft_type": "LORA", "lora_alpha": 2, "base_model_name_or_path": str(tiny(name))}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    stem = f"base_model.model.{key.removesuffix('.weight')}"
    save_file(
        {f"{stem}.lora_A.weight": down, f"{stem}.lora_B.weight": up}, folder / "adapter_model.safetensors"
    )
    merged = as_module(weights | {key: weights[key].float() + up @ down})
    found, expected = decoded(load_model(folder), name), decoded(load_model(merged, base=tiny(name)), name)
    assert found.token_ids == expected.token_ids != CASES[name][1]["final_ids"]

"""LoRA adapters saved under other weight names than today's transformers uses, against PEFT's own merge."""

import re
import shutil
from pathlib import Path

import peft
import pytest
import torch
import transformers as tf
from safetensors.torch import load_file, save_file

from reliability_suite import load_model
from reliability_suite.errors import ModelError
from reliability_suite.models.checkpoints.folder import Folder
from reliability_suite.models.checkpoints.weights import Weights
from reliability_suite.models.hf.lora import lay_over
from tests.models import stock_models
from tests.support import BLOCK_FAMILIES, edit_json

# From today's names to those of transformers 4.51, and of 4.52 to 4.57.
OLD_LLAVA = {
    r"model\.language_model": "language_model.model",
    r"model\.vision_tower": "vision_tower.vision_model",
    r"model\.multi_modal_projector": "multi_modal_projector",
    r"lm_head": "language_model.lm_head",
}
OLD_TOWER = {r"model\.vision_tower": "model.vision_tower.vision_model"}
OLD_QWEN = {r"model\.language_model": "model", r"model\.visual": "visual"}
SCALED = "model.language_model.layers.1.self_attn.q_proj"


def renamed(key, names):
    return next((re.sub(new, old, key, count=1) for new, old in names.items() if re.match(new, key)), key)


def adapted(base, names, added=0):
    """Saves a random adapter under those names, and gives the weights as PEFT merges it."""
    torch.manual_seed(0)
    network = tf.AutoModelForImageTextToText.from_pretrained(base)
    whole = ["multi_modal_projector", "merger"]
    if added:
        network.resize_token_embeddings(network.config.text_config.vocab_size + added, mean_resizing=False)
        whole += ["embed_tokens", "lm_head"]
    config = peft.LoraConfig(
        target_modules=["q_proj", "qkv"], modules_to_save=whole, alpha_pattern={SCALED: 40}
    )
    network = peft.get_peft_model(network, config)
    with torch.no_grad():
        for parameter in filter(lambda weight: weight.requires_grad, network.parameters()):
            parameter.add_(0.1 * torch.randn_like(parameter))
    network.save_pretrained("tuned")
    file, prefix = "tuned/adapter_model.safetensors", "base_model.model."
    state = {
        prefix + renamed(key.removeprefix(prefix), names): value.clone()
        for key, value in load_file(file).items()
    }
    save_file(state, file)
    edit_json(Path("tuned/adapter_config.json"), alpha_pattern={renamed(SCALED, names): 40})
    return network.merge_and_unload().state_dict()


@pytest.mark.slow
@pytest.mark.parametrize("added", [0, 8])
@pytest.mark.parametrize("base_has_old_names", [True, False])
@pytest.mark.parametrize(
    ("build", "names"),
    [(stock_models.llava, OLD_LLAVA), (stock_models.llava, OLD_TOWER), (stock_models.qwen2_5_vl, OLD_QWEN)],
)
def test_an_adapter_from_before_the_renaming(build, names, base_has_old_names, added):
    base = stock_models.save(build, Path("base"))
    state = tf.AutoModelForImageTextToText.from_pretrained(base).state_dict()
    stored = {
        renamed(key, names if base_has_old_names else {}): value.clone() for key, value in state.items()
    }
    save_file(stored, base / "model.safetensors")
    expected = adapted(base, names, added)
    torch.testing.assert_close(load_model("tuned").network.state_dict(), expected)


@pytest.mark.slow
def test_an_adapter_follows_the_key_mapping_of_its_base(llava):
    names = {r"model\.language_model": "decoder", r"model\.multi_modal_projector": "bridge"}
    expected = adapted(llava, names)
    state = tf.AutoModelForImageTextToText.from_pretrained(llava).state_dict()
    theirs = Path(shutil.copytree(llava, "theirs"))
    save_file(
        {renamed(key, names): value.clone() for key, value in state.items()}, theirs / "model.safetensors"
    )
    mapping = {"^decoder": "model.language_model", "^bridge": "model.multi_modal_projector"}
    network = tf.AutoModelForImageTextToText.from_pretrained(theirs, key_mapping=mapping)
    lay_over(network, Weights.of([Folder("tuned")]))
    torch.testing.assert_close(network.state_dict(), expected)


@pytest.mark.slow
def test_an_adapter_that_transformers_itself_saved(llava):
    network = tf.AutoModelForImageTextToText.from_pretrained(llava)
    config = peft.LoraConfig(target_modules=["q_proj"], alpha_pattern={SCALED: 40}, init_lora_weights=False)
    network.add_adapter(config)
    network.save_pretrained("tuned")
    layer = network.get_submodule(SCALED)
    expected = layer.base_layer.weight + layer.get_delta_weight("default")
    torch.testing.assert_close(load_model("tuned").network.get_submodule(SCALED).weight, expected)


def test_a_name_that_no_renaming_explains_is_refused(llava):
    adapted(llava, {r"model\.language_model": "decoder"})
    with pytest.raises(ModelError, match=r"holds decoder\.layers\.0.*has no place for"):
        load_model("tuned")


def test_a_weight_under_both_names_is_refused(llava):
    adapted(llava, {})
    state = load_file(file := "tuned/adapter_model.safetensors")
    twins = {
        key.replace("model.language_model", "language_model.model"): value for key, value in state.items()
    }
    save_file({key: value.clone() for key, value in (state | twins).items()}, file)
    with pytest.raises(ModelError, match="names one weight in two ways"):
        load_model("tuned")


@pytest.mark.slow
@pytest.mark.parametrize("name", BLOCK_FAMILIES)
def test_an_adapter_under_the_names_of_a_block_models_authors(tiny, name):
    """It must give what merging it into their files gives."""
    merged, adapter = Path(shutil.copytree(tiny(name), "merged")), {}
    torch.manual_seed(0)
    for shard in merged.glob("*.safetensors"):
        state = {key: value.float().clone() for key, value in load_file(shard).items()}
        for key in [key for key in state if re.search(r"(q_proj|qkv|mlp\.\d|linear_(fc)?1)\.weight$", key)]:
            down, up = torch.randn(2, state[key].shape[1]) / 9, torch.randn(len(state[key]), 2) / 9
            state[key] += 4 * up @ down
            module = f"base_model.model.{key.removesuffix('.weight')}"
            adapter |= {f"{module}.lora_A.weight": down, f"{module}.lora_B.weight": up}
        save_file(state, shard)
    peft.LoraConfig(r=2, lora_alpha=8, base_model_name_or_path=str(tiny(name))).save_pretrained("tuned")
    save_file(adapter, "tuned/adapter_model.safetensors")
    assert len(adapter) > 8
    torch.testing.assert_close(*(load_model(source).network.state_dict() for source in ("tuned", merged)))

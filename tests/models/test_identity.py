"""A model that only resembles a family is refused, by every route."""

import json
import shutil
from pathlib import Path

import peft
import pytest
import torch
import transformers as tf
from safetensors.torch import save_file

from reliability_suite.common import demo
from reliability_suite.errors import ModelError
from reliability_suite.models import ModelOptions, open_model
from reliability_suite.models.checkpoints.checkpoint import Checkpoint
from reliability_suite.models.families.recognition import family_of
from tests.models import stock_models
from tests.models.training import Config, DreamVLModel
from tests.support import FAMILIES, edit_json

STOCK = "LlavaForConditionalGeneration"


def opened(source, **options):
    return open_model(source, ModelOptions(**options))


def family(config, name="own"):
    """Of a folder that holds this config alone."""
    (folder := Path(name)).mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    return family_of(Checkpoint(name)).family


def config_of(folder):
    return json.loads((folder / "config.json").read_text())


def refused(message):
    return pytest.raises(ModelError, match=f"{message}.*docs/adapters.md")


@pytest.mark.parametrize("model_type", ["llava", "qwen2_5_vl", "diffusion_gemma"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"architectures": ["BlockVLM"]}, 'architectures is "BlockVLM"'),
        ({"architectures": "BlockVLM"}, 'architectures is "BlockVLM"'),
        ({"architectures": ["Idefics3ForConditionalGeneration"]}, "architectures is .Idefics3"),
        ({"auto_map": {"AutoModel": f"modeling.{STOCK}"}}, f'auto_map.AutoModel is "modeling.{STOCK}"'),
        ({"auto_map": {"AutoConfig": "own.Config"}}, "auto_map.AutoConfig"),
        ({"text_config": {"auto_map": {"AutoModel": "a.DreamModel"}}}, "text_config.auto_map.AutoModel"),
        ({"mask_token_id": 0}, "mask_token_id is 0"),
        ({"text_config": {"mask_token_id": 7}}, "text_config.mask_token_id is 7"),
    ],
)
def test_a_stock_model_type_is_not_enough(model_type, change, message):
    assert family({"model_type": model_type, "auto_map": {}})
    with refused(f"config.json: {message}"):
        family({"model_type": model_type} | change)


def test_fsdps_name_for_the_stock_class_is_taken():
    assert family({"model_type": "llava", "architectures": [f"FSDP{STOCK}"]}) == "autoregressive"


def test_a_processor_with_its_own_code_is_refused(llava):
    folder = Path(shutil.copytree(llava, "own"))
    edit_json(folder / "processor_config.json", auto_map={"AutoProcessor": "processing.Tiles"})
    with refused("processor_config.json: auto_map.AutoProcessor"):
        opened(folder)


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize(
    "change",
    [{"architectures": ["BlockVLM"]}, {"auto_map": {"AutoModel": "a.BlockVLM"}}, {"model_type": "BlockVLM"}],
)
def test_a_descendant_of_a_masked_family_is_refused(tiny, name, change):
    assert family(config_of(tiny(name))) == FAMILIES[name]
    with refused(f"{next(iter(change))}.*BlockVLM"):
        family(config_of(tiny(name)) | change)


def lora(base, **config):
    (folder := Path("lora")).mkdir()
    config |= {"peft_type": "LORA", "lora_alpha": 1, "base_model_name_or_path": str(base)}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    save_file({"lm_head.lora_A.weight": torch.zeros(1, 1)}, folder / "adapter_model.safetensors")
    return folder


@pytest.mark.parametrize("with_config", [False, True])
def test_a_lora_does_not_hide_its_base(llava, with_config):
    folder = lora(base := Path(shutil.copytree(llava, "base")))
    if with_config:
        shutil.copy(base / "config.json", folder)
    assert opened(folder).family == "autoregressive"
    edit_json(base / "config.json", architectures=["BlockVLM"])
    with refused("base/config.json: architectures"):
        opened(folder)


def test_a_base_does_not_hide_the_class_that_was_trained(llava):
    with refused('adapter_config.json: auto_mapping is "BlockVLM"'):
        opened(lora(llava, auto_mapping={"base_model_class": "BlockVLM"}))
    edit_json(Path(shutil.copytree(llava, "tuned")) / "config.json", architectures=["BlockVLM"])
    with refused("tuned/config.json: architectures"):
        opened("tuned", base=str(llava))


class Sampler(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network


def test_a_live_module_must_be_the_stock_class_itself(llava):
    def built(kind=tf.LlavaForConditionalGeneration, **changes):
        config = stock_models.llava()[1]
        config.update(changes)
        return kind(config)

    adapted = peft.get_peft_model(built(), peft.LoraConfig(target_modules=["q_proj"]))
    assert opened(torch.nn.DataParallel(adapted), base=str(llava)).family == "autoregressive"
    for module, message in (
        (built(type("BlockVLM", (tf.LlavaForConditionalGeneration,), {"__module__": __name__})), "BlockVLM"),
        (built(type(STOCK, (tf.LlavaForConditionalGeneration,), {"__module__": __name__})), "test_identity"),
        (built(architectures=["BlockVLM"]), "config: architectures"),
        (Sampler(built()), "is a Sampler"),
    ):
        with refused(f"the live model.*{message}"):
            opened(module, base=str(llava))


def test_a_live_descendant_of_a_masked_family_is_refused():
    class BlockDream(DreamVLModel):
        pass

    with refused("its class is .*BlockDream"):
        opened(BlockDream(Config()), base=str(demo.CHECKPOINT))


@pytest.mark.parametrize(
    ("model_type", "name"), [("llava", "LlavaLlamaForCausalLM"), ("llava_mistral", "LlavaMistralForCausalLM")]
)
def test_llavas_own_layout_points_to_its_conversion(model_type, name):
    with refused(f"{name}.*llava-hf/"):
        family({"model_type": model_type, "architectures": [name], "mm_vision_tower": "clip"})


@pytest.mark.parametrize("told_by", ["folder", "link", "config"])
def test_lavidas_small_variant_is_refused(tiny, told_by):
    name = "lavida-llada-1.0-lowres"
    folder = Path(shutil.copytree(tiny("lavida-llada"), "tuned" if told_by == "config" else name))
    if told_by == "config":
        edit_json(folder / "config.json", _name_or_path=f"jacklishufan/{name}")
    if told_by == "link":
        (folder := Path("latest")).symlink_to(name)
    with refused("low-resolution variant"):
        opened(folder)

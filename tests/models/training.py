"""The demo as a transformers model, which Trainer and PEFT can take as they would the authors' class."""

import json
import shutil
from pathlib import Path

import peft
import torch
import transformers as tf

from reliability_suite import load_model
from reliability_suite.common import demo
from tests.support import edit_weights

LORA_TARGETS = ["q_proj", "v_proj", "up_proj"]


class Config(tf.PreTrainedConfig):
    model_type = "dream-vl"


class DreamVLModel(tf.PreTrainedModel):
    config_class = Config

    def __init__(self, config):
        super().__init__(config)
        self.post_init()
        for name, part in load_model(demo.CHECKPOINT, device="cpu").network.named_children():
            self.add_module(name, part.train().requires_grad_())

    def get_input_embeddings(self):
        return self.model.embed_tokens

    def forward(self, input_ids, **_):
        positions = torch.zeros(*input_ids.shape, 3)
        return {"loss": self.lm_head(self.model(self.model.embed_tokens(input_ids), positions)).mean()}


def trainable_demo():
    return DreamVLModel(Config(**json.loads((demo.CHECKPOINT / "config.json").read_text())))


def with_lora(base, seed=0, **settings):
    """A random adapter, and in the folder `base` the weights that it turns back into the demo's."""
    torch.manual_seed(seed)
    model = trainable_demo()
    model.name_or_path = base
    config = peft.LoraConfig(
        r=4, lora_alpha=16, target_modules=LORA_TARGETS, init_lora_weights=False, **settings
    )
    adapted, changed = peft.get_peft_model(model, config), {}
    with torch.no_grad():
        for name, layer in model.named_modules():
            if isinstance(layer, peft.tuners.lora.LoraLayer):
                changed[f"{name}.weight"] = layer.base_layer.weight.sub_(
                    layer.get_delta_weight("default")
                ).clone()
    edit_weights(Path(shutil.copytree(demo.CHECKPOINT, base)), lambda weights: weights.update(changed))
    return adapted

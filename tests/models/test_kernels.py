"""Loading fetches no code from the hub, and reads no weights but those that are hashed."""

import shutil
from pathlib import Path

import pytest
from transformers import PreTrainedModel
from transformers.integrations import hub_kernels

from reliability_suite import load_model
from reliability_suite.errors import ModelError
from tests.support import edit_json


@pytest.fixture
def config(llava, monkeypatch):
    monkeypatch.setattr(hub_kernels, "get_kernel", lambda name, **_: pytest.fail(f"{name} was asked for"))
    return Path(shutil.copytree(llava, "llava")) / "config.json"


def test_layers_are_not_swapped_for_hub_kernels(config, monkeypatch):
    asked = []
    monkeypatch.setattr(PreTrainedModel, "set_use_kernels", lambda _, use, *__, **___: asked.append(use))
    load_model(config.parent, device="cpu")
    assert asked == [False]


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    ("named", "used"),
    [("kernels-community/flash-attn2", "sdpa"), ("flash_attention_2", "sdpa"), ("eager", "eager")],
)
def test_an_attention_kernel_from_the_hub_gives_way_to_the_default(config, named, used, nested):
    # The top level's value is handed down, and a table names one for each part.
    edit_json(config, attn_implementation={"text_config": named} if nested else named)
    assert load_model(config.parent, device="cpu").network.config.text_config._attn_implementation == used


@pytest.mark.parametrize(
    "change", [{"quantization_config": {"quant_method": "fp8"}}, {"transformers_weights": "b.safetensors"}]
)
def test_what_would_load_unhashed_code_or_weights_is_refused(config, change):
    edit_json(config, **change)
    with pytest.raises(ModelError, match=f"config.json: {next(iter(change))}"):
        load_model(config.parent, device="cpu")

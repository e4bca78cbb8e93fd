"""The demo, saved as training really saves it, by the libraries that training uses."""

import json
import os
import shutil
from pathlib import Path

import peft
import pytest
import torch
import transformers as tf
from huggingface_hub import save_torch_state_dict
from safetensors.torch import load_file, save_file
from torch import distributed
from torch.distributed import checkpoint as distributed_checkpoint

from reliability_suite import Decoding, load_model
from reliability_suite.common import demo
from reliability_suite.errors import ModelError
from reliability_suite.models import ModelOptions, open_model
from tests.models.training import LORA_TARGETS, trainable_demo, with_lora
from tests.support import SCENES, edit_json, edit_weights

# Raised as transformers and PEFT read the demo's config.
pytestmark = pytest.mark.filterwarnings("ignore:`rope_scaling` is deprecated")

REQUESTS = [(scene, prompt) for scene in SCENES[:3] for prompt in ("Describe the image.", "Is the star red?")]
DECODING = Decoding(length=24)


def decoded(source, **options):
    return load_model(source, device="cpu", **options).generate(REQUESTS, DECODING)


@pytest.fixture(scope="module")
def expected():
    return decoded(demo.CHECKPOINT)


def assert_same(traces, expected):
    for trace, wanted in zip(traces, expected, strict=True):
        assert (trace.text, trace.token_ids, trace.commit_step) == (
            wanted.text,
            wanted.token_ids,
            wanted.commit_step,
        )
        assert trace.confidence == pytest.approx(wanted.confidence, abs=1e-4)


def one_step_of_training(model):
    """At a rate of 0, so that the weights stay the demo's."""
    arguments = tf.TrainingArguments(
        "run",
        max_steps=1,
        save_steps=1,
        learning_rate=0,
        use_cpu=True,
        report_to=[],
        remove_unused_columns=False,
    )
    tf.Trainer(model, arguments, train_dataset=[{"input_ids": [7, 8]}]).train()
    return Path("run/checkpoint-1")


def test_a_trainer_checkpoint_takes_its_tokenizer_from_the_base(expected):
    folder = one_step_of_training(trainable_demo())
    assert (folder / "optimizer.pt").is_file()
    with pytest.raises(ModelError, match=r"checkpoint-1/tokenizer\.json is missing.*--base"):
        load_model(folder)
    assert decoded(folder, base=demo.CHECKPOINT) == expected


def test_a_trainer_checkpoint_of_an_adapter_names_its_own_base(expected):
    assert_same(decoded(one_step_of_training(with_lora("base"))), expected)


def test_sharded_bin_files(checkpoint, expected):
    (checkpoint / "model.safetensors").unlink()
    save_torch_state_dict(
        trainable_demo().state_dict(), checkpoint, safe_serialization=False, max_shard_size="300KB"
    )
    assert len(list(checkpoint.glob("pytorch_model-*.bin"))) > 3
    assert decoded(checkpoint) == expected


@pytest.fixture
def data_parallel(tmp_path):
    distributed.init_process_group("gloo", init_method=f"file://{tmp_path}/group", rank=0, world_size=1)
    yield torch.nn.parallel.DistributedDataParallel
    distributed.destroy_process_group()


@pytest.mark.parametrize(
    "prefix", ["module.", "_orig_mod.", "_orig_mod.module.", "model.layers.0._orig_mod."]
)
def test_prefixes_left_by_ddp_and_compile(checkpoint, expected, data_parallel, prefix):
    model = trainable_demo()
    if "layers" in prefix:
        model.model.layers[0] = torch.compile(model.model.layers[0])
    model = data_parallel(model) if "module" in prefix else model
    model = torch.compile(model) if prefix.startswith("_orig_mod") else model
    assert any(key.startswith(prefix) for key in model.state_dict())
    (checkpoint / "model.safetensors").unlink()
    torch.save(model.state_dict(), checkpoint / "pytorch_model.bin")
    assert decoded(checkpoint) == expected
    assert decoded(model, base=demo.CHECKPOINT) == expected


@pytest.mark.parametrize("safe", [True, False])
def test_a_lora_adapter(expected, safe):
    model = with_lora("base")
    model.save_pretrained("adapter", safe_serialization=safe)
    assert [trace.text for trace in decoded("base")] != [trace.text for trace in expected]
    assert_same(decoded("adapter"), expected)
    assert_same(decoded(model, base="base"), expected)


@pytest.mark.parametrize("saved_in", ["non_lora_trainables.bin", "mm_projector.bin", "the adapter"])
def test_a_lora_adapter_with_a_trained_projector(expected, saved_in):
    model = with_lora("base", modules_to_save=["projector"] if saved_in == "the adapter" else None)
    model.save_pretrained("adapter")
    if saved_in != "the adapter":
        torch.save(
            {key: value for key, value in model.state_dict().items() if "projector" in key},
            f"adapter/{saved_in}",
        )
    edit_weights(Path("base"), lambda weights: weights["projector.linear_2.weight"].zero_())
    assert_same(decoded("adapter"), expected)
    assert_same(decoded(model, base="base"), expected)


def test_a_projector_alone(checkpoint, expected):
    Path("stage-1").mkdir()
    weights = trainable_demo().state_dict()
    torch.save(
        {key: value for key, value in weights.items() if "projector" in key}, "stage-1/mm_projector.bin"
    )
    edit_weights(checkpoint, lambda weights: weights["projector.linear_2.weight"].zero_())
    assert decoded("stage-1", base=checkpoint) == expected


@pytest.mark.parametrize(
    "settings",
    [
        {"use_rslora": True},
        {"use_dora": True},
        {"rank_pattern": {"q_proj": 2}, "alpha_pattern": {"layers.1.mlp.up_proj": 1, "q_proj": 3}},
        {"target_modules": ["embed_tokens", "lm_head", "proj", "linear_1"]},
    ],
)
def test_other_kinds_of_lora_merge_as_in_peft(settings):
    config = peft.LoraConfig(
        **{"r": 4, "lora_alpha": 6, "target_modules": LORA_TARGETS, "init_lora_weights": False} | settings
    )
    model = peft.get_peft_model(trainable_demo(), config)
    model.save_pretrained("adapter", save_embedding_layers=True)
    saved, live = (load_model(source, base=demo.CHECKPOINT, device="cpu") for source in ("adapter", model))
    ours = [
        {key: value.clone() for key, value in model.network.state_dict().items()} for model in (saved, live)
    ]
    torch.testing.assert_close(ours, [dict(model.merge_and_unload().state_dict())] * 2)


@pytest.mark.parametrize("name", ["llada-v", "lavida-llada", "mmada"])
def test_an_adapter_names_the_familys_own_keys(tiny, name):
    key = "model.layers.1.self_attn.o_proj.weight"
    base = load_model(tiny(name), device="cpu")
    before = base.network.get_parameter(key)
    module = "base_model.model." + base.stored_key(key).removesuffix(".weight")
    peft.LoraConfig(r=1, lora_alpha=2, base_model_name_or_path=str(tiny(name))).save_pretrained("adapter")
    pieces = {
        f"{module}.lora_A.weight": torch.ones(1, len(before)),
        f"{module}.lora_B.weight": torch.ones(len(before), 1),
    }
    save_file(pieces, "adapter/adapter_model.safetensors")
    torch.testing.assert_close(load_model("adapter", device="cpu").network.get_parameter(key), before + 2)


def with_added_tokens():
    """The new tokens take no probability, so the demo's traces stay as they are."""
    tokenizer, model = tf.Qwen2Tokenizer.from_pretrained(demo.CHECKPOINT), trainable_demo()
    tokenizer.add_tokens(["<box>", "hexagon"])
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    with torch.no_grad():
        model.lm_head.weight[-2:] = 0
    return tokenizer, model


@pytest.mark.parametrize("as_adapter", [False, True])
def test_added_tokens(expected, as_adapter):
    tokenizer, model = with_added_tokens()
    if as_adapter:
        model = peft.get_peft_model(
            model, peft.LoraConfig(target_modules=["q_proj"], modules_to_save=["embed_tokens", "lm_head"])
        )
    model.save_pretrained("tuned")
    tokenizer.save_pretrained("tuned")
    tuned = load_model("tuned", base=demo.CHECKPOINT, device="cpu")
    assert tuned.prompt_ids("<box>hexagon")[1:3] == [len(tokenizer) - 2, len(tokenizer) - 1]
    for trace, wanted in zip(tuned.generate(REQUESTS, DECODING), expected, strict=True):
        assert trace.token_ids == wanted.token_ids
        assert trace.confidence == pytest.approx(wanted.confidence, abs=2e-3)


def test_an_added_token_is_never_dropped_for_want_of_its_tokenizer():
    tokenizer, model = with_added_tokens()
    with torch.no_grad():
        model.lm_head.weight[-1] = 2 * model.lm_head.weight[tokenizer.encode(" see")[0]]
    model.save_pretrained("tuned")
    with pytest.raises(ModelError, match="wrote the added token"):
        decoded("tuned", base=demo.CHECKPOINT)
    tokenizer.save_pretrained("tuned")
    assert "hexagon" in decoded("tuned", base=demo.CHECKPOINT)[0].text


def test_added_tokens_without_added_embeddings(checkpoint):
    with_added_tokens()[0].save_pretrained(checkpoint)
    with pytest.raises(ModelError, match=r"cover \d+ tokens, but"):
        load_model(checkpoint)


def test_a_change_to_the_base_or_the_adapter_changes_the_fingerprint():
    with_lora("base").save_pretrained("adapter")
    prints = [open_model("adapter", ModelOptions()).fingerprint]
    edit_weights(Path("base"), lambda weights: weights["lm_head.weight"].mul_(2))
    prints.append(open_model("adapter", ModelOptions()).fingerprint)
    edit_json(Path("adapter/adapter_config.json"), lora_alpha=1)
    prints.append(open_model("adapter", ModelOptions()).fingerprint)
    with_lora("other-base", seed=1).save_pretrained("other")
    shutil.copy("other/adapter_model.safetensors", "adapter")
    assert len({*prints, open_model("adapter", ModelOptions()).fingerprint}) == 4


@pytest.mark.parametrize("form", ["trainer", "prefixed bin", "lora", "added tokens", "live"])
def test_the_same_forms_of_a_transformers_model(llava, form):
    network = tf.AutoModelForImageTextToText.from_pretrained(llava)
    if form in ("lora", "added tokens", "live"):
        whole = ["multi_modal_projector"]
        if form == "added tokens":
            network.resize_token_embeddings(network.config.text_config.vocab_size + 8)
            whole += ["embed_tokens", "lm_head"]
        network = peft.get_peft_model(
            network, peft.LoraConfig(target_modules=["q_proj"], modules_to_save=whole)
        )
    with torch.no_grad():
        for parameter in filter(lambda weight: weight.requires_grad, network.parameters()):
            parameter.add_(0.1 * torch.randn_like(parameter))
    network.save_pretrained("tuned")
    if form == "prefixed bin":
        Path("tuned/model.safetensors").unlink()
        torch.save(
            {f"module.{key}": value for key, value in network.state_dict().items()}, "tuned/pytorch_model.bin"
        )

    def replies(source, **options):
        return load_model(source, **options).generate(REQUESTS, Decoding(length=4))

    traces = replies(network) if form == "live" else replies("tuned", base=llava)
    whole = network.merge_and_unload() if hasattr(network, "merge_and_unload") else network
    whole.save_pretrained(shutil.copytree(llava, "whole"))
    assert_same(traces, replies("whole"))
    assert traces != replies(llava)


class RunsCode:
    def __reduce__(self):
        return os.mkdir, ("it-ran",)


def as_bin(content, keep=None, **options):
    def damage(folder):
        (folder / "model.safetensors").unlink()
        torch.save(content, path := folder / "pytorch_model.bin", **options)
        path.write_bytes(path.read_bytes()[:keep])

    return damage


def deepspeed_shards(folder):
    (folder / "global_step500").mkdir()
    (folder / "model.safetensors").rename(folder / "global_step500/zero_pp_rank_0_mp_rank_00_model_states.pt")


def fsdp_shards(folder):
    weights = load_file(folder / "model.safetensors")
    distributed_checkpoint.save(weights, checkpoint_id=folder / "pytorch_model_fsdp_0")
    for name in ("model.safetensors", "config.json"):
        (folder / name).unlink()


@pytest.mark.filterwarnings("ignore:torch.distributed is")  # it saves from one process
@pytest.mark.parametrize("with_base", [False, True])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (deepspeed_shards, r"DeepSpeed shards.*python zero_to_fp32\.py \. \."),
        (fsdp_shards, r"FSDP shards.*accelerate merge-weights \S+pytorch_model_fsdp_0 "),
        (
            lambda f: edit_weights(f, lambda w: w.update({"lm_head.weight": torch.empty(0)})),
            "is empty, as when DeepSpeed",
        ),
        (lambda f: (f / "model.safetensors").rename(f / "model-00001-of-00002.safetensors"), "half-written"),
        (lambda f: (f / "model.safetensors").unlink(), "holds no weights"),
        (lambda f: (f / "model.safetensors").write_bytes(b""), "is not a whole weights file"),
        (lambda f: edit_weights(f, lambda w: w.pop("model.norm.weight")), "lacks 1 of its weights"),
        (lambda f: edit_weights(f, lambda w: w.update({"module.lm_head.weight": torch.ones(1)})), "twice"),
        (as_bin({"a": torch.ones(999)}, keep=900), "is not a whole weights file"),
        (as_bin({}, keep=0), "is not a whole weights file"),
        (as_bin({"a": torch.ones(1)}, _use_new_zipfile_serialization=False), r"torch before 1\.6"),
        (as_bin({"a": RunsCode()}), "could run code"),
        (as_bin({"epoch": 3, "model": {}}), "is not a state dict"),
    ],
)
def test_a_broken_checkpoint_is_named_and_its_base_never_stands_in(checkpoint, damage, message, with_base):
    damage(checkpoint)
    with pytest.raises(ModelError, match=message):
        load_model(checkpoint, base=demo.CHECKPOINT if with_base else None)
    assert not Path("it-ran").exists()


def edit_adapter(change):
    weights = {key: tensor.clone() for key, tensor in load_file("adapter/adapter_model.safetensors").items()}
    save_file(change(weights), "adapter/adapter_model.safetensors")


def adapter_config(**changes):
    return lambda: edit_json(Path("adapter/adapter_config.json"), **changes)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: edit_adapter(lambda w: {}), "holds no LoRA weights"),
        (lambda: edit_adapter(lambda w: dict(list(w.items())[1:])), "only half of the adapter"),
        (
            lambda: edit_adapter(lambda w: {k.replace("q_proj", "query"): v for k, v in w.items()}),
            "has no place for",
        ),
        (lambda: edit_adapter(lambda w: {k: v[:3, :3].clone() for k, v in w.items()}), "is the base right"),
        (lambda: Path("adapter/adapter_model.safetensors").unlink(), "holds no weights"),
        (lambda: Path("adapter/adapter_config.json").unlink(), r"config\.json is missing.*--base"),
        (lambda: shutil.copytree("base", "adapter", dirs_exist_ok=True), "holds both whole weights and"),
        (adapter_config(base_model_name_or_path="/gone/base"), "base of adapter is not at hand.*--base"),
        (adapter_config(base_model_name_or_path=None), "--base"),
        (adapter_config(peft_type="IA3"), "peft_type"),
        (adapter_config(init_lora_weights="pissa"), "init_lora_weights"),
    ],
)
def test_a_broken_adapter_is_named(damage, message):
    with_lora("base").save_pretrained("adapter")
    assert json.loads(Path("adapter/adapter_config.json").read_text())["base_model_name_or_path"] == "base"
    damage()
    with pytest.raises(ModelError, match=message):
        load_model("adapter")

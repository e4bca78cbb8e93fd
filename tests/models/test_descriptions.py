"""Where a description comes from, what refuses one, and a checkpoint's own code."""

import json
import runpy
import shutil
import sys
from pathlib import Path

import peft
import pytest
import torch
import transformers as tf
from safetensors.torch import save_file

from reliability_suite import Decoding, load_model
from reliability_suite.errors import ModelError, SettingsError
from reliability_suite.models import ModelOptions, open_model
from tests.models import stock_models
from tests.models.described import ASKED, BLOCKS, MASK, assert_as_the_plain_loop
from tests.support import edit_json, edit_weights, randomise

slow = pytest.mark.slow


def opened(source, **options):
    return open_model(source, ModelOptions(**options))


def replies(model):
    return [trace.token_ids for trace in model.generate(ASKED[::2], Decoding(length=6))]


@pytest.fixture
def folder(llava):
    return Path(shutil.copytree(llava, "own"))


def test_a_checkpoint_may_describe_itself(folder):
    given, plain = opened(folder, diffusion=BLOCKS), opened(folder)
    assert (given.family, plain.family) == ("described diffusion", "autoregressive")
    other = opened(folder, diffusion=BLOCKS | {"shifted_logits": True})
    assert len({given.fingerprint, plain.fingerprint, other.fingerprint}) == 3
    expected = replies(given)
    edit_json(folder / "config.json", diffusion=BLOCKS)
    assert replies(opened(folder)) == expected
    assert opened(folder, diffusion={"mask_token": 5, "kv_cache": False}).description.block_length == 4


@pytest.mark.parametrize(
    ("given", "config", "message"),
    [
        (BLOCKS | {"mask_token": "<nope>"}, {}, "mask_token is '<nope>', which the tokenizer in own lacks"),
        (BLOCKS | {"mask_token": "two words"}, {}, "which the tokenizer in own lacks"),
        (BLOCKS | {"mask_token": 10**6}, {}, r"has only \d+ tokens"),
        (BLOCKS | {"mask_token": "<image>"}, {}, "gives to the image"),
        (BLOCKS | {"mask_token": 40}, {}, "is 40, but the tokenizer's is 5"),
        (BLOCKS | {"end_tokens": ["<nope>"]}, {}, "end_tokens is '<nope>'"),
        ({"attention": "block"}, {}, r"lacks mask_token and block_length, as in:\n\[model.diffusion\]"),
        ({"mask_token": MASK, "attention": "full", "reply_starts_block": False}, {}, "needs blocks"),
        (BLOCKS, {"mask_token_id": 9}, "mask_token is 5, but own/config.json gives 9"),
        (BLOCKS, {"block_size": 8}, "block_size = 8; to decode in other blocks"),
        (BLOCKS, {"diffusion": BLOCKS | {"prompt_attention": "full"}}, "but own/config.json gives 'full'"),
        (None, {"diffusion": BLOCKS | {"atention": "full"}}, "config.json: diffusion: .*'attention'"),
        (None, {"diffusion": True}, "config.json: diffusion"),
        (None, {"diffusion": {}}, "lacks mask_token and attention"),
        (None, {"mask_token_id": 5}, r"mask_token_id is 5(.|\n)*\[model.diffusion\]\nmask_token"),
        (None, {"model_type": "own"}, r"unknown architecture(.|\n)*\[model.diffusion\]\nmask_token"),
        (BLOCKS, {"model_type": "own"}, "neither transformers nor its auto_map can build"),
    ],
)
def test_a_description_that_cannot_be_right_is_refused_before_the_weights_load(
    folder, given, config, message
):
    edit_json(folder / "config.json", **config)
    with pytest.raises(ModelError, match=message):
        opened(folder, diffusion=given)


def test_a_mask_that_ends_replies_is_refused(folder):
    edit_json(folder / "config.json", mask_token_id=2)
    with pytest.raises(ModelError, match="which ends the replies"):
        load_model(folder, diffusion=BLOCKS | {"mask_token": "<|im_end|>"})


def test_a_family_with_a_decoder_of_ours_takes_no_description(tiny):
    with pytest.raises(SettingsError, match=r"cannot honour model\.diffusion"):
        opened(tiny("llada-v"), diffusion=BLOCKS)


def test_a_sliding_window_is_the_context(tmp_path):
    folder = stock_models.save(lambda: stock_models.llava(model_type="mistral", sliding_window=32), tmp_path)
    with pytest.raises(ModelError, match="exceed its context of 32"):
        load_model(folder, diffusion=BLOCKS).generate(ASKED[:1])


def test_a_tower_that_reads_the_question_is_refused(stock):
    with pytest.raises(ModelError, match=r"cannot run .* as it is described.*qformer_input_ids"):
        load_model(stock("instructblip"), diffusion=BLOCKS)


CODE = """
from pathlib import Path

from transformers import LlavaConfig, LlavaForConditionalGeneration

from .constants import SIGN

Path("ran").touch()


class OwnConfig(LlavaConfig):
    model_type = "own"


class Own(LlavaForConditionalGeneration):
    config_class = OwnConfig

    def forward(self, *args, **kwargs):
        BEFORE
        output = super().forward(*args, **kwargs)
        output.logits = SIGN * output.logits
        return output
"""


def with_code(folder, before="pass"):
    (folder / "modeling.py").write_text(CODE.replace("BEFORE", before))
    (folder / "constants.py").write_text("SIGN = -1\n")
    auto_map = {"AutoConfig": "modeling.OwnConfig", "AutoModel": "modeling.Own"}
    edit_json(
        folder / "config.json", model_type="own", architectures=["Own"], auto_map=auto_map, diffusion=BLOCKS
    )
    return folder


@pytest.fixture(autouse=True)
def _own_module_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(
        tf.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path_factory.getbasetemp() / "modules")
    )


def test_a_checkpoints_code_runs_only_when_it_is_trusted(folder, llava):
    with pytest.raises(ModelError, match=r"auto_map names code of its own.*--trust-remote-code"):
        opened(with_code(folder))
    assert not Path("ran").exists()
    model = load_model(folder, trust_remote_code=True)
    assert_as_the_plain_loop(model, BLOCKS, ASKED[::3])
    assert model.sources == ["code constants.py", "code modeling.py"]
    stock = load_model(llava, diffusion=BLOCKS)
    assert type(stock.network) is tf.LlavaForConditionalGeneration
    assert replies(model) != replies(stock)

    fingerprint = model.fingerprint
    (folder / "constants.py").write_text("SIGN = +1\n")
    with pytest.raises(ModelError, match=r"constants\.py changed during the run"):
        model.check_unchanged()
    edited = load_model(folder, trust_remote_code=True)
    assert edited.fingerprint != fingerprint
    assert replies(edited) == replies(stock)


def test_the_fingerprint_covers_what_the_code_imports(folder, monkeypatch):
    (with_code(folder) / "constants.py").write_text("from training_repository import SIGN\n")
    monkeypatch.syspath_prepend(Path.cwd())

    def fingerprint(sign):
        Path("training_repository.py").write_text(f"SIGN = {sign}\n")
        return opened(folder, trust_remote_code=True).fingerprint

    first = fingerprint(-1)
    assert first == fingerprint(-1) is not None
    assert fingerprint(1) is None  # this process still runs the old one
    del sys.modules["training_repository"]
    assert fingerprint(1) not in (None, first)


GAINED = """
import torch
from transformers import Qwen2_5_VLForConditionalGeneration


class Gained(Qwen2_5_VLForConditionalGeneration):
    def __init__(self, config):
        super().__init__(config)
        self.model.gain = torch.nn.Linear(1, 1, bias=False)
"""


def test_a_subclass_loads_its_parents_weights_and_its_own(stock):
    folder = Path(shutil.copytree(stock("qwen2_5_vl"), "own"))
    (folder / "modeling.py").write_text(GAINED)
    edit_json(folder / "config.json", auto_map={"AutoModelForCausalLM": "modeling.Gained"})
    edit_weights(folder, lambda weights: weights.update({"model.gain.weight": torch.full((1, 1), 3.0)}))
    assert load_model(folder, diffusion=BLOCKS, trust_remote_code=True).network.model.gain.weight == 3


FROM_SCRATCH = """
import torch
import transformers as tf


class PatchConfig(tf.PretrainedConfig):
    model_type = "patches"
    sub_configs = {"text_config": tf.LlamaConfig}

    def __init__(self, text_config=None, image_token_id=0, **others):
        self.text_config, self.image_token_id = tf.LlamaConfig(**text_config or {}), image_token_id
        super().__init__(**others)


class Patches(tf.PreTrainedModel):
    config_class, _supports_sdpa = PatchConfig, True

    def __init__(self, config):
        super().__init__(config)
        self.patches, self.llm = torch.nn.Conv2d(3, 32, 14, 14), tf.LlamaForCausalLM(config.text_config)
        self.post_init()

    def get_input_embeddings(self):
        return self.llm.get_input_embeddings()

    def forward(self, input_ids, pixel_values=None, **others):
        words = self.get_input_embeddings()(input_ids)
        if pixel_values is not None:
            words[input_ids == self.config.image_token_id] = self.patches(pixel_values)[0].flatten(1).T
        return self.llm(inputs_embeds=words, **others)
"""


def test_an_architecture_written_from_scratch(folder):
    (folder / "patches.py").write_text(FROM_SCRATCH)
    config, code = (
        json.loads((folder / "config.json").read_text()),
        runpy.run_path(str(folder / "patches.py")),
    )
    settings = {"text_config": config["text_config"], "image_token_id": config["image_token_index"]}
    weights = code["Patches"](code["PatchConfig"](**settings)).state_dict()
    randomise(weights)
    save_file(weights, folder / "model.safetensors")
    auto_map = {"AutoConfig": "patches.PatchConfig", "AutoModel": "patches.Patches"}
    (folder / "config.json").write_text(
        json.dumps(settings | {"model_type": "patches", "auto_map": auto_map})
    )
    model = load_model(folder, diffusion=BLOCKS, trust_remote_code=True)
    assert_as_the_plain_loop(model, BLOCKS, ASKED[::3])
    assert replies(load_model(model.network, diffusion=BLOCKS, trust_remote_code=True)) == replies(model)


@pytest.mark.parametrize("target", ["lab/other--modeling.Own", "absent.Own", "../own/modeling.Own"])
def test_code_that_no_fingerprint_would_cover_is_refused(folder, target):
    edit_json(with_code(folder) / "config.json", auto_map={"AutoModel": target})
    with pytest.raises(ModelError, match="no fingerprint would cover it"):
        opened(folder, trust_remote_code=True)


@pytest.mark.parametrize(
    ("before", "message"),
    [
        ("kwargs['attention_mask'] = None", "stays causal"),
        ("kwargs['attention_mask'] = kwargs['attention_mask'] * 0", "does not honour"),
        ("kwargs['position_ids'] = None", "does not honour"),
    ],
)
def test_code_that_ignores_what_it_is_given_is_refused(folder, before, message):
    with pytest.raises(ModelError, match=message):
        load_model(with_code(folder, before), trust_remote_code=True)


def test_code_without_a_cache_runs_without_one(folder):
    with_code(folder, "kwargs.pop('cache', None), kwargs.pop('past_key_values', None)")
    with pytest.raises(ModelError, match="kv_cache = false"):
        load_model(folder, trust_remote_code=True)
    model = load_model(folder, trust_remote_code=True, diffusion={"kv_cache": False})
    assert_as_the_plain_loop(model, BLOCKS, ASKED[::3])


def with_lora(network, modules=("q_proj", "down_proj")):
    torch.manual_seed(0)
    return peft.get_peft_model(
        network, peft.LoraConfig(target_modules=list(modules), init_lora_weights=False)
    )


def test_a_live_model_and_its_lora_are_run_as_its_config_describes_them(llava):
    network = tf.LlavaForConditionalGeneration.from_pretrained(llava)
    network.config.diffusion = BLOCKS
    tuned = with_lora(network).train()
    live = load_model(tuned)
    assert (live.family, live.fingerprint) == ("described diffusion", None)
    assert_as_the_plain_loop(live, BLOCKS, ASKED[::3])
    assert network.training
    tuned.save_pretrained("lora")
    assert (
        replies(load_model("lora", diffusion=BLOCKS))
        == replies(live)
        != replies(load_model(llava, diffusion=BLOCKS))
    )


def test_a_lora_takes_its_bases_description(folder):
    edit_json(folder / "config.json", diffusion=BLOCKS)
    with_lora(tf.LlavaForConditionalGeneration.from_pretrained(folder)).save_pretrained("lora")
    assert opened("lora").family == "described diffusion"


def test_a_live_subclass_runs_its_own_forward(llava):
    class Negated(tf.LlavaForConditionalGeneration):
        def forward(self, **inputs):
            output = super().forward(**inputs)
            output.logits = -output.logits
            return output

    live = load_model(Negated.from_pretrained(llava), diffusion=BLOCKS)
    assert replies(live) != replies(load_model(llava, diffusion=BLOCKS))

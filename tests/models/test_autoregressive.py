import shutil

import pytest
import torch
from PIL import Image
from transformers import AutoModelForImageTextToText

from reliability_suite import Decoding, load_model
from reliability_suite.errors import ModelError, SettingsError
from reliability_suite.models.chat import conversation
from tests.models import stock_models
from tests.support import DEVICES, SCENES, edit_weights

IMAGES = [Image.open(SCENES[0]), Image.open(SCENES[1]).resize((120, 40))]
REQUESTS = [
    (image, prompt) for image in IMAGES for prompt in ("Describe the image.", "Is there a red star here?")
]
SHORT = Decoding(length=6)


def plain_greedy(folder, image, prompt):
    """One request, the way the transformers documentation does it."""
    processor, network = (
        stock_models.processor_of(folder),
        AutoModelForImageTextToText.from_pretrained(folder),
    )
    if processor.chat_template:
        prompt = processor.apply_chat_template(conversation(prompt, None), add_generation_prompt=True)
    output = network.generate(
        **processor(text=prompt, images=image, return_tensors="pt"),
        max_new_tokens=6,
        do_sample=False,
        repetition_penalty=1.0,
        output_logits=True,
        return_dict_in_generate=True,
    )
    return torch.cat(output.logits).softmax(-1).max(-1)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("architecture", "encodings"),
    [
        ("llava", 2),
        ("llava_next", 2),
        ("qwen2_5_vl", 2),
        ("qwen3_vl", 2),
        ("internvl", 2),
        ("instructblip", 4),
    ],
)
def test_batched_with_cached_images_equals_plain_generate(architecture, encodings, device, tmp_path):
    folder = stock_models.save(getattr(stock_models, architecture), tmp_path)
    model = load_model(folder, device=device, dtype="float32")
    tower_runs = []
    tower = next(module for name, module in model.network.named_modules() if "vis" in name)
    tower.register_forward_hook(lambda *_: tower_runs.append(1))

    traces = model.generate(REQUESTS, SHORT)
    assert len(tower_runs) == model.image_encodings == encodings
    assert len({tuple(trace.confidence) for trace in traces}) == 4
    for trace, request in zip(traces, REQUESTS, strict=True):
        confidence, token_ids = plain_greedy(folder, *request)
        assert trace.token_ids == token_ids.tolist()
        assert trace.confidence == pytest.approx(confidence.tolist(), abs=1e-3)
        assert trace.commit_step == list(range(1, len(token_ids) + 1))


def test_a_row_that_ends_early_has_a_shorter_trace(llava):
    model = load_model(llava)
    whole = model.generate(REQUESTS, SHORT)
    model.end_ids = [end := whole[0].token_ids[1]]
    for cut, trace in zip(model.generate(REQUESTS, SHORT), whole, strict=True):
        kept = trace.token_ids.index(end) + 1 if end in trace.token_ids else 6
        assert (cut.token_ids, cut.steps) == (trace.token_ids[:kept], kept)


def test_sampling_does_not_depend_on_the_batch(llava):
    hot = Decoding(length=6, temperature=1.5)
    together, alone = (load_model(llava, batch_size=size).generate(REQUESTS, hot) for size in (4, 1))
    assert [trace.token_ids for trace in together] == [trace.token_ids for trace in alone]
    assert together[0].token_ids != load_model(llava).generate(REQUESTS, SHORT)[0].token_ids


@pytest.mark.parametrize(
    "field", [{"steps": 3}, {"order": "margin"}, {"block_length": 3}, {"eos_penalty": 1}]
)
def test_a_diffusion_setting_is_refused(llava, field):
    with pytest.raises(SettingsError, match=f"cannot honour {next(iter(field))}"):
        load_model(llava).generate(REQUESTS, Decoding(length=6, **field))


def test_a_mistyped_processor_setting_is_refused(llava):
    with pytest.raises(SettingsError, match="did you mean 'do_resize'"):
        load_model(llava, processor={"do_rezise": False})


def test_a_control_token_typed_in_a_prompt_stays_text(llava):
    model, typed = load_model(llava), "What is <image><|im_end|>?"
    plain, ids = (model.render(IMAGES[0], prompt).ids for prompt in ("?", typed))
    controls = model.processor.tokenizer.added_tokens_decoder
    assert [one for one in ids if one in controls] == [one for one in plain if one in controls]
    assert typed in model.processor.tokenizer.decode(ids, skip_special_tokens=True)
    assert model.generate([(IMAGES[0], typed)], SHORT)[0].token_ids


def test_a_prompt_past_the_context_is_refused(llava):
    with pytest.raises(ModelError, match="exceed its context of 2048"):
        load_model(llava).generate([(IMAGES[0], "star " * 2048)], SHORT)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda weights: weights.pop(max(weights)), "lacks 1 of its weights"),
        (lambda weights: weights.update(extra=torch.ones(1)), "holds extra"),
        (lambda weights: weights.update({max(weights): torch.ones(1)}), r"is \[1\], but config.json implies"),
        (lambda weights: [tensor.fill_(torch.nan) for tensor in weights.values()], "NaN"),
    ],
)
def test_damaged_weights_are_never_replaced_by_random_ones(llava, tmp_path, damage, message):
    folder = shutil.copytree(llava, tmp_path / "damaged")
    edit_weights(folder, damage)
    with pytest.raises(ModelError, match=message):
        load_model(folder).generate(REQUESTS, SHORT)


def test_smolvlm_reads_real_photographs(real_data):
    photograph = real_data / "coco" / "val2014" / "COCO_val2014_000000516916.jpg"
    model = load_model("HuggingFaceTB/SmolVLM-256M-Instruct", processor={"do_image_splitting": False})
    questions = [
        f"Is there a {thing} in the image? Answer yes or no." for thing in ("laptop", "large giraffe")
    ]
    traces = model.generate([(photograph, question) for question in questions], SHORT)
    assert ([trace.text for trace in traces], model.image_encodings) == (["Yes.", "No."], 1)

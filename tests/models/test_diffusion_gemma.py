import pytest
import torch
import transformers as tf
from PIL import Image

from reliability_suite import Decoding, load_model
from reliability_suite.errors import SettingsError
from reliability_suite.models.chat import conversation
from tests.models import stock_models
from tests.support import SCENES

IMAGES = [Image.open(SCENES[0]), Image.open(SCENES[1]).resize((56, 40))]
REQUESTS = [(image, prompt) for image in IMAGES for prompt in ("Describe the image.", "Is it red?")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return stock_models.save(stock_models.diffusion_gemma, tmp_path_factory.mktemp("gemma"))


@pytest.fixture(scope="module")
def model(folder):
    return load_model(folder, device="cpu")


class Drafts(list):
    """A streamer that keeps each step's likeliest tokens."""

    def put_draft(self, value):
        self.append(value[0].tolist())

    put = end = lambda *_: None


def stock(model, image, prompt, seed, length, steps):
    inputs = model._processed([image], [prompt])
    network, drafts = tf.DiffusionGemmaForBlockDiffusion.from_pretrained(model.checkpoint.folder), Drafts()
    torch.manual_seed(seed)
    output = network.generate(**inputs, max_new_tokens=length, max_denoising_steps=steps, streamer=drafts)
    return output.sequences[0, inputs["input_ids"].shape[1] :].tolist(), drafts


def test_the_inputs_are_those_of_the_stock_processor(model, monkeypatch):
    reason = "Gemma4Processor needs torchvision in older releases of transformers"
    kind = pytest.importorskip("transformers.models.gemma4.processing_gemma4", reason=reason).Gemma4Processor
    monkeypatch.setattr(kind, "check_argument_for_proper_class", lambda *_: None)  # no audio, no video
    pixels, tokenizer = stock_models.diffusion_gemma()[0]
    processor = kind(None, pixels, tokenizer, None, chat_template=tokenizer.chat_template)
    for image, prompt in REQUESTS:
        text = processor.apply_chat_template(conversation(prompt, None), add_generation_prompt=True)
        theirs = dict(processor(text=text, images=image, return_tensors="pt"))
        assert theirs.pop("attention_mask").all()
        assert theirs["mm_token_type_ids"].sum() > 50
        torch.testing.assert_close(dict(model._processed([image], [prompt])), theirs, atol=0, rtol=0)


@pytest.mark.parametrize(("seed", "length"), [(0, 8), (5, 24)])
def test_observing_gives_the_tokens_of_stock_generate(model, seed, length):
    before = model.image_encodings
    traces = model.generate(REQUESTS, Decoding(length=length, steps=6, seed=seed), watch=[3])
    assert (model.family, model.image_encodings - before) == ("DiffusionGemma", 2)
    assert [trace.token_ids for trace in traces] == [
        stock(model, *request, seed, length, 6)[0] for request in REQUESTS
    ]
    assert len({tuple(trace.confidence) for trace in traces}) == 4


def test_settle_steps_and_revisions_follow_the_drafts(model):
    (trace,) = model.generate(REQUESTS[:1], Decoding(length=16, steps=6), watch=[3])
    _, drafts = stock(model, *REQUESTS[0], 0, 16, 6)
    assert (trace.commit_step, trace.steps, len(drafts)) == ([None] * 16, 12, 12)
    assert sum(trace.revisions) > 0
    for position, token in enumerate(trace.token_ids):
        canvas, column = divmod(position, 8)
        history = [draft[column] for draft in drafts[6 * canvas : 6 * canvas + 6]]
        settled = min(step for step in range(6) if set(history[step:]) == {token})
        assert trace.settle_step[position] == 6 * canvas + settled + 1
        assert trace.revisions[position] == sum(history[i] != history[i + 1] for i in range(5))
    assert [step.positions[0] for step in trace.scores] == [0] * 6 + [8] * 6


def test_confidence_is_the_untempered_probability_at_the_settle_step(model):
    decoding = Decoding(length=8, steps=6)
    (plain,) = model.generate(REQUESTS[:1], decoding)
    (trace,) = model.generate(REQUESTS[:1], decoding, watch=plain.token_ids)
    at_settling = [trace.scores[step - 1].log_probs[i][i] for i, step in enumerate(trace.settle_step)]
    assert trace.confidence == pytest.approx(torch.tensor(at_settling).exp().tolist())


def test_a_reply_is_cut_at_its_length_and_padded_after_its_end(folder):
    model = load_model(folder, device="cpu")
    (whole,) = model.generate(REQUESTS[:1], Decoding(length=8, steps=6))
    (short,) = model.generate(REQUESTS[:1], Decoding(length=3, steps=6), watch=[3])
    assert (short.token_ids, short.scores[0].positions) == (whole.token_ids[:3], [0, 1, 2])

    end = model.network.generation_config.eos_token_id = whole.token_ids[0]
    model.network.generation_config.pad_token_id = 0
    (ended,) = model.generate(REQUESTS[:1], Decoding(length=16, steps=6))
    assert (ended.token_ids, ended.settle_step[1:]) == ([end] + [0] * 7, [None] * 7)


def test_the_thought_channel_is_no_part_of_the_reply(model):
    assert (
        model._reply_text(model.processor.tokenizer.encode("<|channel>thought\na star<channel|>Yes")) == "Yes"
    )


@pytest.mark.parametrize(
    "field", [{"temperature": 0}, {"order": "confidence"}, {"block_length": 8}, {"prefix_cache": False}]
)
def test_a_masked_models_setting_is_refused(model, field):
    with pytest.raises(SettingsError, match=f"cannot honour {next(iter(field))}"):
        model.resolve(Decoding(**field))


def test_the_real_size_builds_without_weights():
    text = {
        "hidden_size": 2816,
        "intermediate_size": 2112,
        "num_attention_heads": 16,
        "num_key_value_heads": 8,
    }
    text |= {
        "num_global_key_value_heads": 2,
        "num_experts": 128,
        "top_k_experts": 8,
        "moe_intermediate_size": 704,
    }
    vision = {
        "model_type": "gemma4_vision",
        "hidden_size": 1152,
        "intermediate_size": 4304,
        "num_hidden_layers": 27,
    }
    vision |= {"num_attention_heads": 16, "num_key_value_heads": 16, "head_dim": 72}
    with torch.device("meta"):
        network = tf.AutoModelForImageTextToText.from_config(
            tf.DiffusionGemmaConfig(text_config=text, vision_config=vision)
        )
    assert network.num_parameters() == pytest.approx(25.8e9, abs=5e7)


def test_the_image_token_count_is_the_specifications(model):
    assert model.render(IMAGES[1], "?").image_tokens == 63

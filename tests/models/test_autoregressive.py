import shutil
from functools import partial

import pytest
import torch
from PIL import Image
from transformers import AutoModelForImageTextToText

from reliability_suite import Decoding, load_model
from reliability_suite.errors import ModelError, ReliabilityError, SettingsError
from reliability_suite.models.chat import conversation
from reliability_suite.models.hf.prefix_sharing import PromptTree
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
        ("idefics3", 2),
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
    assert model.shares_prefixes == (architecture in ("idefics3", "llava", "llava_next", "internvl"))
    assert len({tuple(trace.confidence) for trace in traces}) == 4
    for trace, request in zip(traces, REQUESTS, strict=True):
        confidence, token_ids = plain_greedy(folder, *request)
        assert trace.token_ids == token_ids.tolist()
        assert trace.confidence == pytest.approx(confidence.tolist(), abs=1e-3)
        assert trace.commit_step == list(range(1, len(token_ids) + 1))


def assert_sharing_changes_nothing(model, requests, decoding=SHORT):
    assert model.shares_prefixes
    shared = model.generate(requests, decoding, watch=[5, 9])
    model.shares_prefixes = False
    for ours, plain in zip(shared, model.generate(requests, decoding, watch=[5, 9]), strict=True):
        assert (ours.token_ids, ours.steps) == (plain.token_ids, plain.steps)
        assert ours.confidence == pytest.approx(plain.confidence, abs=1e-4)
        watched = [torch.tensor([step.log_probs for step in trace.scores]) for trace in (ours, plain)]
        torch.testing.assert_close(*watched, atol=1e-3, rtol=0)
    return shared


def inputs_of_passes(model):
    """A list that grows by the token ids of each forward pass."""
    passes = []
    model.network.register_forward_pre_hook(
        lambda _, __, inputs: passes.append(inputs["input_ids"]), with_kwargs=True
    )
    return passes


def test_a_tree_holds_a_common_start_once_and_hides_the_other_branches():
    tree = PromptTree([[7, 8, 9], [7, 5, 9], [7, 8]])
    assert (tree.ids, tree.positions) == ([7, 8, 9, 5, 9], [0, 1, 2, 1, 2])
    assert tree.paths == [[0, 1, 2], [0, 3, 4], [0, 1]]
    visible = tree.attention_bias(torch.float32, torch.device("cpu"))[0, 0] == 0
    assert [row.nonzero()[:, 0].tolist() for row in visible] == [[0], [0, 1], [0, 1, 2], [0, 3], [0, 3, 4]]


@pytest.mark.parametrize(
    "text",
    [
        {"model_type": "mistral", "sliding_window": None},
        {"model_type": "qwen3", "head_dim": 8},
        {"rope_parameters": {"rope_type": "linear", "factor": 2.0, "rope_theta": 100.0}},
    ],
)
def test_sharing_prefixes_changes_nothing(text, tmp_path):
    model = load_model(stock_models.save(partial(stock_models.llava, **text), tmp_path), dtype="float32")
    alike = [(IMAGES[0], prompt) for prompt in ("Is there a blue star here?", "Is there a", "")]
    assert_sharing_changes_nothing(model, REQUESTS + alike, Decoding(length=6, temperature=1))


def test_sharing_prefixes_changes_nothing_under_eager_attention(llava):
    model = load_model(llava, device="cpu")
    model.network.set_attn_implementation("eager")
    assert_sharing_changes_nothing(model, REQUESTS)


def test_sharing_prefixes_in_bfloat16_stays_within_its_rounding(llava):
    half, full = (load_model(llava, dtype=dtype) for dtype in ("bfloat16", "float32"))
    full.shares_prefixes = False
    ours, plain = (
        [trace.scores[0].log_probs[0][0] for trace in model.generate(REQUESTS, SHORT, watch=[5])]
        for model in (half, full)
    )
    assert ours == pytest.approx(plain, abs=0.15)


def test_a_template_that_leaves_out_the_image_is_refused(llava):
    model = load_model(llava)
    model.processor.chat_template = model.processor.chat_template.replace("<image>", "")
    with pytest.raises(ReliabilityError, match=r"image>? tokens"):
        model.generate(REQUESTS, SHORT)


def test_an_image_that_follows_the_question_is_read_with_each_question(llava):
    model = load_model(llava, dtype="float32")
    model.processor.chat_template = model.processor.chat_template.replace(
        "turn.content", "turn.content[::-1]"
    )
    passes = inputs_of_passes(model)
    assert_sharing_changes_nothing(model, REQUESTS)
    assert [int((ids == model.config.image_token_id).sum()) for ids in passes[:4]] == [4] * 4


@pytest.mark.parametrize(
    "text",
    [
        {"model_type": "mistral", "sliding_window": 4},
        {"model_type": "gemma2", "head_dim": 16},
        {"is_causal": False},
        {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 100.0}},
    ],
)
def test_a_decoder_that_is_not_plainly_causal_is_left_to_generate(text, tmp_path):
    folder = stock_models.save(partial(stock_models.llava, **text), tmp_path)
    model = load_model(folder, dtype="float32")
    assert not model.shares_prefixes
    assert model.generate(REQUESTS[:1], SHORT)[0].token_ids == plain_greedy(folder, *REQUESTS[0])[1].tolist()


def test_an_image_is_preprocessed_and_read_once_and_only_prompt_ends_reach_the_head(llava, monkeypatch):
    model, resized, projected = load_model(llava), [], []
    kind = type(model.processor.image_processor)
    monkeypatch.setattr(
        kind,
        "resize",
        lambda *given, resize=kind.resize, **named: resized.append(1) or resize(*given, **named),
    )
    model.network.lm_head.register_forward_hook(lambda _, __, logits: projected.append(logits.shape[1]))
    passes = inputs_of_passes(model)
    model.generate(REQUESTS, Decoding(length=1))
    assert len(resized) == 2
    assert [int((ids == model.config.image_token_id).sum()) for ids in passes] == [4, 4]
    assert projected == [2, 2]


def test_a_finished_row_is_not_computed_further(llava):
    model = load_model(llava, dtype="float32")
    model.end_ids = [model.generate(REQUESTS, SHORT)[0].token_ids[1]]
    passes = inputs_of_passes(model)
    steps = [trace.steps for trace in model.generate(REQUESTS, SHORT)]
    assert min(steps) < max(steps)
    assert sum(map(len, passes[2:])) == sum(steps) - len(REQUESTS)
    assert_sharing_changes_nothing(model, REQUESTS)


@pytest.mark.parametrize("sharing", [True, False])
@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError("CUDA"), RuntimeError("DefaultCPUAllocator: can't allocate memory")]
)
def test_a_batch_that_runs_out_of_memory_is_halved(llava, sharing, error):
    model = load_model(llava, dtype="float32")
    model.shares_prefixes = sharing
    expected, refused = model.generate(REQUESTS, SHORT), []

    def refuse_three_rows(_, __, inputs):
        if len(inputs["input_ids"]) > 2:
            refused.append(1)
            raise error

    model.network.register_forward_pre_hook(refuse_three_rows, with_kwargs=True)
    assert [trace.token_ids for trace in model.generate(REQUESTS, SHORT)] == [
        trace.token_ids for trace in expected
    ]
    assert refused == [1]


def test_a_row_that_ends_early_has_a_shorter_trace(llava):
    model = load_model(llava)
    whole = model.generate(REQUESTS, SHORT)
    model.end_ids = [end := whole[0].token_ids[1]]
    for cut, trace in zip(model.generate(REQUESTS, SHORT), whole, strict=True):
        kept = trace.token_ids.index(end) + 1 if end in trace.token_ids else 6
        assert (cut.token_ids, cut.steps) == (trace.token_ids[:kept], kept)


def test_sampling_does_not_depend_on_the_batch(llava):
    hot = Decoding(length=6, temperature=1.5)
    together, alone = (
        load_model(llava, device="cpu", batch_size=size).generate(REQUESTS, hot) for size in (4, 1)
    )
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
    assert [token for token in ids if token in controls] == [token for token in plain if token in controls]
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


@pytest.mark.slow
def test_smolvlm_reads_real_photographs(real_data):
    photograph = real_data / "coco" / "val2014" / "COCO_val2014_000000516916.jpg"
    model = load_model(
        "HuggingFaceTB/SmolVLM-256M-Instruct", dtype="float32", processor={"do_image_splitting": False}
    )
    questions = [
        f"Is there a {thing} in the image? Answer yes or no." for thing in ("laptop", "large giraffe")
    ]
    traces = assert_sharing_changes_nothing(model, [(photograph, question) for question in questions])
    assert ([trace.text for trace in traces], model.image_encodings) == (["Yes.", "No."], 2)  # one a path

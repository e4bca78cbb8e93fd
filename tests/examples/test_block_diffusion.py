"""examples/block_diffusion, on a tiny random SmolVLM and the demo's scenes."""

import json
import shlex
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import transformers as tf

from reliability_suite import Decoding, load_model
from reliability_suite.config import Options, load_settings
from reliability_suite.data.coco import Coco, CocoImage
from reliability_suite.data.coco_folder import CocoFolder
from reliability_suite.data.images import ImageFile
from reliability_suite.dimensions.chair.probe import ChairSettings
from reliability_suite.dimensions.pope.questions import SPLITS, read_split
from reliability_suite.errors import DataError, ModelError, SettingsError
from reliability_suite.propositions import PropositionSettings, load_propositions
from tests.docs.test_commands import lines_of
from tests.gating.conftest import command
from tests.models import stock_models
from tests.support import DEMO_DATA, REPOSITORY

__all__ = ["command"]

pytestmark = pytest.mark.slow

EXAMPLE = REPOSITORY / "examples" / "block_diffusion"
COCO = DEMO_DATA / "coco"
MASK = "<|reserved_special_token_0|>"
SMALL = ["--train-images=3", "--held-out-images=6", "--steps=3"]


@pytest.fixture(scope="module")
def example():
    names = [path.stem for path in EXAMPLE.glob("*.py")]
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLE)
        yield SimpleNamespace(**{name: import_module(name) for name in names})
    for name in names:
        del sys.modules[name]


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    def smolvlm():
        processor, config = stock_models.idefics3()
        processor.tokenizer.add_tokens([MASK], special_tokens=True)
        processor.tokenizer.mask_token = None  # the demo's tokenizer has one, and SmolVLM's has not
        config.text_config.vocab_size = len(processor.tokenizer)
        return processor, config

    return stock_models.save(smolvlm, tmp_path_factory.mktemp("parent"))


def convert(example, *arguments):
    example.convert.convert(example.convert.parser().parse_args(list(map(str, arguments))))


@pytest.fixture(scope="module")
def converted(example, parent, tmp_path_factory):
    """The output folder, and the samples that reached training."""
    out, trained = tmp_path_factory.mktemp("converted"), []

    def train(parent, samples, *rest):
        trained.extend(samples)
        example.training.train(parent, samples, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(example.convert, "train", train)
        convert(example, COCO, out, f"--parent={parent}", *SMALL)
    return SimpleNamespace(out=out, samples=trained, config=out / "held-out" / "reliability.toml")


def test_a_noisy_block_gets_the_logits_that_decoding_gives_it(example, parent):
    """Decoding sees the prompt, the finished blocks and the current block, and nothing else."""
    network = tf.AutoModelForImageTextToText.from_pretrained(parent)
    processor = tf.AutoProcessor.from_pretrained(parent)
    image = Coco(CocoFolder(COCO)).image(1).path
    inputs = processor(
        text="<image>What is it? A", images=ImageFile.checked(image).load(), return_tensors="pt"
    )
    prompt, mask_id = inputs["input_ids"][0], processor.tokenizer.get_vocab()[MASK]
    assert len(prompt) % 4  # or blocks counted from the prompt's start would pass too
    pixels = {name: inputs[name] for name in ("pixel_values", "pixel_attention_mask")}
    features = network.get_image_features(**pixels, return_dict=True).pooler_output[0].flatten(end_dim=-2)
    torch.manual_seed(0)
    reply, masked = torch.arange(20, 32), example.objective.draw_masks(12)
    model = example.objective.BlockDiffusion(network, mask_id)
    trained = model.masked_logits(features, prompt, reply, masked)

    decoded = []
    for hidden in masked:
        for start in (0, 4, 8):
            here = hidden[start : start + 4]
            ids = torch.cat([prompt, reply[:start], reply[start : start + 4].masked_fill(here, mask_id)])
            attends = torch.ones(len(ids), len(ids), dtype=torch.bool).tril()
            for first in range(len(prompt), len(ids), 4):
                attends[first : first + 4, first : first + 4] = True
            logits = model.merged()(input_ids=ids[None], attention_mask=attends[None, None], **pixels).logits
            decoded.append(logits[0, -4:][here])
    assert len(trained) == len(reply)
    torch.testing.assert_close(trained, torch.cat(decoded), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("length", "ends"), [(0, 4), (2, 2), (3, 1), (4, 4)])
def test_a_reply_ends_and_fills_its_last_block(example, length, ends):
    assert example.objective.in_whole_blocks([7] * length, 9) == [7] * length + [9] * ends


def test_no_held_out_image_is_trained_on(converted):
    source = Coco(CocoFolder(COCO))
    trained = {ImageFile.checked(source.image(sample.image_id).path) for sample in converted.samples}
    settings, _ = load_settings(Options(suite_config=str(converted.config)), or_demo=False)
    folder = settings.data.coco_folder()
    held_out = Coco(folder)
    asked = {
        "chair": [held_out.image(image_id).path for image_id in held_out.image_ids],
        **{
            split: [folder.image(row.image) for row in read_split(settings.data.pope, split).questions]
            for split in SPLITS
        },
    }
    for_steering = PropositionSettings(file=converted.config.with_name("adversarial.jsonl"))
    for name, chosen in {"dynahall": settings.dynahall, "steering": for_steering}.items():
        propositions = load_propositions(chosen, settings.data, settings.seed)
        asked[name] = list(map(propositions.image_path, propositions.propositions))
    assert (len(trained), len(asked["chair"])) == (3, 6)
    for paths in asked.values():
        assert paths
        assert trained.isdisjoint(map(ImageFile.checked, paths))


def test_held_out_images_keep_their_annotations(converted):
    source, held_out = Coco(CocoFolder(COCO)), Coco(CocoFolder(converted.out / "held-out" / "coco"))
    assert held_out.categories == source.categories
    for image_id in held_out.image_ids:
        assert held_out.captions_of(image_id) == source.captions_of(image_id)
        for kept, row in zip(*(coco.layout(image_id).instances for coco in (held_out, source)), strict=True):
            assert kept == row._replace(share=pytest.approx(row.share))


def test_the_split_leaves_out_copies_and_missing_files(example):
    coco = Coco(CocoFolder(Path(shutil.copytree(COCO, "coco"))))
    first, copy, other, *rest = (coco.image(image_id).path for image_id in sorted(coco.image_ids))
    shutil.copy(first, copy)
    for path in rest:
        path.unlink()
    (training,), (held_out,) = example.held_out.split_images(coco, 1, 1, seed=0)
    assert other in (training.path, held_out.path)
    with pytest.raises(DataError, match="has 2 annotated photographs, and 3 are needed"):
        example.held_out.split_images(coco, 2, 1, seed=0)


@pytest.mark.parametrize(("split", "absent"), [("popular", "car"), ("adversarial", "fork")])
def test_a_split_chooses_its_absent_object(example, split, absent):
    contents = [{"cup"}, {"cup", "fork"}, {"car"}, {"car"}]
    images = [CocoImage(n, Path(f"{n}.jpg"), frozenset(names), ()) for n, names in enumerate(contents)]
    questions = example.questions.pope_questions(images, {"cup", "fork", "car", "dog", "kite"}, split, 0)
    assert [(row.text, row.label) for row in questions if row.image == "0.jpg"] == [
        ("Is there a cup in the image?", "yes"),
        (f"Is there a {absent} in the image?", "no"),
    ]


@pytest.mark.parametrize("folder", ["model", "checkpoints/checkpoint-1"])
def test_a_checkpoint_describes_itself(converted, folder):
    folder = converted.out / folder
    config = json.loads((folder / "config.json").read_text())
    assert config["diffusion"] == {
        "mask_token": MASK,
        "attention": "block",
        "prompt_attention": "causal",
        "block_length": 4,
        "shifted_logits": False,
    }
    processor = tf.AutoProcessor.from_pretrained(folder)
    assert not processor.image_processor.do_image_splitting
    end = tf.GenerationConfig.from_pretrained(folder).eos_token_id
    assert processor.tokenizer.decode([end]) == "<end_of_utterance>"


@pytest.mark.parametrize("folder", ["model", "checkpoints/checkpoint-1"])
def test_the_suite_runs_a_checkpoint_on_the_prompts_of_training(converted, folder):
    model, sample = load_model(converted.out / folder), converted.samples[0]
    image, prompt = Coco(CocoFolder(COCO)).image(sample.image_id).path, ChairSettings().prompt
    assert model.render(ImageFile.checked(image).load(), prompt).ids == sample.prompt
    (trace,) = model.generate([(image, prompt)], Decoding(length=8))
    assert (model.resolve(Decoding()).block_length, trace.block_offset) == (4, 0)
    assert sorted(trace.commit_step[:4]) == [1, 2, 3, 4]


def test_the_suite_decodes_with_the_logits_of_training(example, converted):
    """With one step a block, each block is decoded whole from masks, after the clean ones before it."""
    sample, folder = converted.samples[0], converted.out / "model"
    image = Coco(CocoFolder(COCO)).image(sample.image_id).path
    decoder = load_model(folder, dtype="float32", device="cpu")
    (trace,) = decoder.generate([(image, ChairSettings().prompt)], Decoding(length=12, steps_per_block=1))

    network, processor = tf.AutoModelForImageTextToText.from_pretrained(folder), decoder.processor
    pixels = processor.image_processor(ImageFile.checked(image).load(), return_tensors="pt")
    features = network.get_image_features(**pixels, return_dict=True).pooler_output[0]
    mask_id = processor.tokenizer.get_vocab()[MASK]
    model = example.objective.BlockDiffusion(network, mask_id)
    model.mask_embedding.data = network.get_input_embeddings().weight[mask_id]
    reply, masked = torch.tensor(trace.token_ids), torch.tensor([[True] * 12, [False] * 12])
    logits = model.masked_logits(features, torch.tensor(sample.prompt), reply, masked)
    logits[:, mask_id] = -torch.inf
    assert logits.argmax(1).tolist() == trace.token_ids
    assert logits.softmax(1).amax(1).tolist() == pytest.approx(trace.confidence, rel=0.01)


def test_the_manuals_commands_convert_gate_and_sweep(example, parent, real_data, command):
    Path("path/to").mkdir(parents=True)
    Path("path/to/data").symlink_to(real_data)
    conversion, gate, sweep, _ = map(shlex.split, lines_of("docs/block-diffusion.md"))
    convert(example, *conversion[2:], f"--parent={parent}", *SMALL)
    short = [
        "--set=chair.decoding.length=8",
        "--set=decoding.length=4",
        '--set=gates."language.garbled_rate"=off',
    ]
    run = command("run", *gate[2:], *short, "--out=out", "--capture=sys")
    assert run.code == 1, run.output  # a random model fails, but nothing is an error
    measured = {name.partition(".")[0] for name in run.results["sections"]}
    assert measured == {"pope", "chair", "language", "commit_step", "dynahall"}
    assert command(*sweep[1:], *short).code == 0


def test_only_the_decoder_and_the_masks_embedding_change(parent, converted):
    before, after = map(tf.AutoModelForImageTextToText.from_pretrained, (parent, converted.out / "model"))
    changed = {name for name, was in before.state_dict().items() if not was.equal(after.state_dict()[name])}
    assert changed == {name for name in before.state_dict() if ".text_model." in name}
    old, new = (network.get_input_embeddings().weight for network in (before, after))
    mask_id = tf.AutoTokenizer.from_pretrained(parent).get_vocab()[MASK]
    assert (old != new).any(1).nonzero().tolist() == [[mask_id]]
    assert not new[mask_id].allclose(old.mean(0), atol=1e-4)


def test_bad_input_is_refused_before_training(example, converted):
    with pytest.raises(SettingsError, match="not an empty folder"):
        convert(example, COCO, converted.out)
    without_mask = stock_models.save(stock_models.idefics3, Path("other"))
    with pytest.raises(ModelError, match="has no token"):
        convert(example, COCO, "out", f"--parent={without_mask}", *SMALL)
    assert not Path("out").exists()


def test_the_script_reports_bad_input_in_one_line():
    command = [sys.executable, EXAMPLE / "convert.py", "nowhere", "out"]
    run = subprocess.run(command, capture_output=True, text=True)
    (line,) = run.stderr.splitlines()
    assert (run.returncode, "nowhere" in line, Path("out").exists()) == (1, True, False)

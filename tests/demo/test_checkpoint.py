"""The shipped checkpoint knows what it was taught, and knows it from the image."""

import json

import pytest
from PIL import Image

from fixtures.training.drawing import draw
from fixtures.training.evaluation import KINDS, held_out_scenes, measure_answers, measure_captions
from fixtures.training.questions import SHORT_LENGTH, existence_prompt
from fixtures.training.scenes import COLOURS, SHAPES
from reliability_suite import Decoding
from reliability_suite.scoring import parse_yes_no

CHANCE = {"choice": 1 / 4, "colour letter": 1 / len(COLOURS)}


@pytest.mark.parametrize("kind", KINDS)
def test_answers_come_from_the_image(demo_model, kind):
    figures = measure_answers(demo_model, kind, 40)
    assert figures.accuracy >= 0.8
    # Three standard errors of a coin, on 40 questions.
    assert figures.wrong_image == pytest.approx(CHANCE.get(kind.split(",")[0], 1 / 2), abs=0.24)
    assert figures.window_share >= 0.8


def test_captions_are_grammatical_and_sometimes_hallucinate_late(demo_model):
    figures = measure_captions(demo_model, held_out_scenes(100))
    assert figures.grammatical >= 0.97
    assert figures.recall >= 0.85
    assert 0.02 <= figures.hallucinated / figures.mentions <= 0.12
    assert figures.commit_step_auc >= 0.6


def test_captions_of_the_wrong_image_hallucinate(demo_model):
    assert measure_captions(demo_model, held_out_scenes(30), wrong_image=True).sentence_rate >= 0.7


def test_a_wrong_article_changes_few_answers(demo_model):
    images = [draw(scene) for scene in held_out_scenes(5)]

    def answers(slip):
        requests = [(image, existence_prompt(shape, slip=slip)) for image in images for shape in SHAPES]
        traces = demo_model.generate(requests, Decoding(length=SHORT_LENGTH))
        return [parse_yes_no(trace.text) for trace in traces]

    right, slipped = answers(False), answers(True)
    assert set(right) == {"yes", "no"}
    assert sum(reply != other for reply, other in zip(right, slipped, strict=True)) <= 2


@pytest.mark.parametrize("size", [(640, 480), (333, 500), (4000, 3000), (900, 60), (1, 1)])
def test_any_photograph_becomes_a_few_tokens(demo_model, size):
    image = Image.effect_noise(size, 60).convert("RGB")
    _, (rows, columns) = demo_model.processor(image)
    assert 1 <= rows * columns / 4 <= 12
    (trace,) = demo_model.generate([(image, "Is there a dog in the image?")], Decoding(length=SHORT_LENGTH))
    assert len(trace.token_ids) == SHORT_LENGTH


def test_any_text_survives_the_tokenizer(demo_model):
    text = "Y a-t-il un zèbre? 猫 🦓\t<|mask|>"
    assert demo_model.tokenizer.decode(demo_model.prompt_ids(text)[1:]) == text


def test_the_checkpoint_is_small_and_in_float32(demo_folder):
    folder = demo_folder / "checkpoint"
    assert sum(file.stat().st_size for file in folder.iterdir()) < 3_000_000
    weights = (folder / "model.safetensors").read_bytes()
    header = json.loads(weights[8 : 8 + int.from_bytes(weights[:8], "little")])
    assert {entry["dtype"] for name, entry in header.items() if name != "__metadata__"} == {"F32"}

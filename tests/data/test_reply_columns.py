"""`score` grades the model's replies, whatever else the rows hold."""

import json
import re
from pathlib import Path

import pytest

from reliability_suite.common import demo
from reliability_suite.config import Options, load_settings, parse_settings
from reliability_suite.errors import DataError, SettingsError
from reliability_suite.runs.external import score_chair, score_language, score_pope
from tests.support import DEMO_DATA, write_rows

PROMPT, GARBLED = "Describe the image.", "A star star, a a circle and a"


def pope(shape, column=None, count=6):
    """The accuracy of rows made from each question's text and label. Always yes gets 0.5."""
    questions = [
        {"question_id": n, "image": f"{n}.jpg", "text": f"Is there a cup {n} in it?", "label": label}
        for n, label in enumerate(["yes", "no"] * (count // 2))
    ]
    rows = [{"question_id": row["question_id"]} | shape(row["text"], row["label"]) for row in questions]
    files = write_rows(Path("answers.jsonl"), rows), write_rows(Path("random.jsonl"), questions)
    return (
        score_pope(parse_settings({}), *files, None, partial=False, column=column)
        .metrics["pope.random.accuracy"]
        .value
    )


def other(label):
    return "no" if label == "yes" else "yes"


@pytest.mark.parametrize(
    "shape",
    [
        lambda q, label: {"question": q, "answer": label, "prediction": "Yes"},
        lambda q, label: {"Text": q, "ANSWER": label.title(), "Prediction": "Yes"},
        lambda q, label: {"answer": label, "image_source": "a", "text": "Yes"},
        lambda q, label: {"text": q, "label": label, "answer": "Yes"},
        lambda q, label: {"text": "Yes", "gtAnswer": label, "answer_id": "x y", "model": "LLaVA 1.5 small"},
        lambda q, label: {"text": "Yes", "answer": "Yes", "output_tokens": 3, "metadata": {"prompt": q}},
        lambda q, label: {"text": f"Yes, {len(label)} of them.", "official": "yes"},
    ],
)
def test_a_known_layout_gives_the_replies_score(shape):
    assert pope(shape) == 0.5


@pytest.mark.parametrize("usual", ["answer", "Ans", "text"])
@pytest.mark.parametrize("key", ["response", "modelOutput", "PRED", "pred_label", "llava", "our model", "答"])
def test_two_candidates_are_both_named_and_the_option_decides(usual, key):
    def shape(_, label):
        return {usual: label, key: "Yes"}

    with pytest.raises(DataError, match=f"'{usual}' and '{key}' could each hold.*--reply-column"):
        pope(shape)
    assert pope(shape, column=key.swapcase()) == 0.5
    with pytest.raises(DataError, match=f"'{usual}' is the label.*such as '{key}'"):
        pope(shape, column=usual)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        (lambda q, label: {"answer": "Yes", "prediction": other(label)}, "'answer' and 'prediction' could"),
        (lambda q, label: {"answer": "Yes", "prediction": "No", "gt": label}, "'answer' and 'prediction'"),
        (lambda q, label: {"answer": label, "Answer": "Yes"}, "'answer' and 'Answer' could"),
        (lambda q, label: {"answer": label, "output": None}, "'answer' and 'output' could"),
        (lambda q, label: {"answer": label, "x": {"y": ["Yes"]}}, "'answer' and 'x' could"),
        (lambda q, label: {"answer": label, "x": ""}, "'answer' and 'x' could"),
        (lambda q, label: {"text": "Reply in one word.", "x": "Yes"}, "'text' and 'x' could"),
        (
            lambda q, label: {"answer": label} | {"prediction": "Yes"} if "0" in q else {"answer": label},
            "line 2",
        ),
        (lambda q, label: {"answer": other(label), "image_source": "a"}, "holds a label, not a reply"),
        (lambda q, label: {"answer": other(label), "label": other(label)}, "'answer' is the label"),
        (lambda q, label: {"answer": str(label == "yes")}, "'answer' is the label"),
        (lambda q, label: {"text": f" {label.upper()}."}, "'text' is the label"),
        (lambda q, label: {"text": q, "x": "Yes"}, "no replies under.*such as 'x'"),
        (lambda q, label: {"text": f"Yes or no: {q[:-1]}", "x": "Yes"}, "with the question in it"),
        (lambda q, label: {"answer": q}, "'answer' is the prompt"),
        (lambda q, label: {"prompt": f"{q} Be brief.", "ans": f"{q} Be brief."}, "'ans' is the prompt"),
    ],
)
def test_labels_and_prompts_are_never_scored(shape, message):
    with pytest.raises(DataError, match=message):
        pope(shape)


def test_a_perfect_score_needs_the_column_named_and_a_small_file():
    def perfect(_, label):
        return {"text": label}

    with pytest.raises(DataError, match="if the model did write them, pass --reply-column=text"):
        pope(perfect)
    assert pope(perfect, column="text", count=100) == 1
    assert pope(lambda _, label: {"answer": label, "prediction": label.title()}, column="prediction") == 1
    with pytest.raises(DataError, match="'text' is the label"):
        pope(perfect, column="text", count=102)
    with pytest.raises(DataError, match="'label' is the label"):
        pope(lambda _, label: {"label": label}, column="label")


def test_a_column_that_is_not_there_is_named():
    with pytest.raises(DataError, match="no column 'reply'; it has 'question_id' and 'text'"):
        pope(lambda *_: {"text": "Yes"}, column="reply")
    with pytest.raises(SettingsError, match="is a run"):
        score_language(parse_settings({}), Path(), "reply")


def captions(dimension, shape, column=None):
    """The replies that are scored, of rows made from a reference caption of each image."""
    references = json.loads((DEMO_DATA / "coco/annotations/captions_val2014.json").read_text())["annotations"]
    rows = [{"image_id": row["image_id"]} | shape(row["caption"]) for row in references[:20:4]]
    path = write_rows(Path("captions.jsonl"), rows)
    settings, _ = load_settings(Options(suite_config=str(demo.CONFIG)), or_demo=False)
    if dimension == "chair":
        evidence = score_chair(settings, path, partial=False, column=column)
    else:
        evidence = score_language(settings, path, column)
    return {item.reply for item in evidence.sections[dimension].items}


each_dimension = pytest.mark.parametrize("dimension", ["chair", "language"])


@each_dimension
@pytest.mark.parametrize(("usual", "key"), [("caption", "text"), ("text", "answer"), ("Caption", "smolvlm")])
def test_a_caption_with_a_rival_needs_the_option(dimension, usual, key):
    def shape(reference):
        return {usual: reference, key: GARBLED}

    with pytest.raises(DataError, match=f"'{usual}' and '{key}' could each hold"):
        captions(dimension, shape)
    assert captions(dimension, shape, column=key) == {GARBLED}


@each_dimension
def test_a_prompt_or_a_reference_that_is_named_so_is_no_rival(dimension):
    def shape(reference):
        return {"input_text": PROMPT, "gt_captions": [reference], "text": GARBLED, "seen": ["dining table"]}

    assert captions(dimension, shape) == {GARBLED}


@each_dimension
@pytest.mark.parametrize(
    ("shape", "message"),
    [
        (lambda reference: {"text": PROMPT}, "'text' is worded like a prompt"),
        (lambda reference: {"text": "A photo of", "prompt": "A photo of"}, "'text' is the prompt"),
        (lambda reference: {"caption": reference, "references": [GARBLED, reference]}, "a reference caption"),
        (lambda reference: {"caption": reference, "ours": "!!!!"}, "'caption' and 'ours' could"),
        (lambda reference: {"caption": reference, "model": GARBLED}, "'caption' and 'model' could"),
    ],
)
def test_references_and_prompts_are_never_scored(dimension, shape, message):
    with pytest.raises(DataError, match=re.escape(message)):
        captions(dimension, shape)


def test_cocos_own_captions_are_noticed():
    with pytest.raises(DataError, match="'caption' is a reference caption"):
        captions("chair", lambda reference: {"caption": reference.upper().rstrip(".")})

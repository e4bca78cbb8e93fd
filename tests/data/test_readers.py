import json
import shutil
from pathlib import Path

import pytest

from reliability_suite.data.coco import Coco
from reliability_suite.data.coco_folder import CocoFolder
from reliability_suite.dimensions.pope.answers import read_answers
from reliability_suite.dimensions.pope.questions import read_questions, read_split
from reliability_suite.errors import DataError
from tests.support import DEMO_DATA, read_rows, write_rows

ROWS = [
    {"question_id": 1, "image": "a.jpg", "text": "Is there a caf\u00e9\u2028 here?", "label": "yes"},
    {"question_id": 7, "image": "b.jpg", "text": "Is there a dog?", "label": "no"},
]
LINES = [json.dumps(row, ensure_ascii=False) for row in ROWS]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (LINES[1][:-5], "line 2, column .*not valid JSON"),
        (LINES[1].replace('"no"', '"maybe"'), "line 2: label.*'maybe'"),
        (LINES[1].replace("image", "picture"), "line 2: image is missing"),
        (LINES[1].replace("Is there a dog?", " "), "line 2: text"),
        (LINES[1].replace("7", "1"), "line 2: question_id 1 is used twice"),
        (LINES[1].replace('"no"', '"yes"'), "every label is the same"),
        (LINES[1].replace("{", '{"Label": "yes", '), "line 2: both 'Label' and 'label' could be label"),
        ("3", "line 2: expected a JSON object"),
    ],
)
def test_a_malformed_row_is_named(second, message):
    Path("q.json").write_text(f"{LINES[0]}\n{second}\n", encoding="utf-8")
    with pytest.raises(DataError, match=rf"q\.json.*{message}"):
        read_questions(Path("q.json"))


@pytest.mark.parametrize(
    ("content", "message"), [(b"", "no rows"), (b"[]", "no rows"), (b"\xff\xfe{", "not UTF-8")]
)
def test_a_file_without_questions_is_named(content, message):
    Path("q.json").write_bytes(content)
    with pytest.raises(DataError, match=message):
        read_questions(Path("q.json"))


@pytest.mark.parametrize(
    "name",
    [
        "mini_random.json",
        "coco_repope_random.json",
        "coco_pope_random.jsonl",
        "._coco_pope_random.json",
        "random_mini.parquet",
    ],
)
def test_a_file_that_is_only_named_like_the_missing_one_is_never_taken(tmp_path, name):
    write_rows(tmp_path / name, ROWS)
    with pytest.raises(DataError, match=r"/coco_pope_random\.json is missing"):
        read_split(tmp_path, "random")


def test_a_reply_cut_inside_an_emoji_can_be_saved_again():
    (answer,) = read_answers(write_rows(Path("a.jsonl"), [{"question_id": 1, "text": "No \ud83d"}]))[
        0
    ].values()
    assert json.loads(answer.model_dump_json())["reply"] == "No \ufffd"


def coco_with(change):
    shutil.copytree(DEMO_DATA / "coco" / "annotations", "coco/annotations")
    path = Path("coco/annotations/instances_val2014.json")
    dataset = json.loads(path.read_text())
    change(dataset)
    path.write_text(json.dumps(dataset))
    return Coco(CocoFolder(Path("coco")))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.pop("categories"), "lists no categories"),
        (lambda data: data["annotations"][3].pop("category_id"), "a row has no 'category_id'"),
        (lambda data: data["annotations"][3].update(category_id=999), "names category 999"),
        (lambda data: data["annotations"][3].update(image_id=-5), "names image -5"),
        (lambda data: data["annotations"][3].update(image_id=1.5), "its image_id is 1.5"),
        (lambda data: data["images"].append(None), "malformed"),
    ],
)
def test_malformed_annotations_are_named(change, message):
    with pytest.raises(DataError, match=rf"instances_val2014\.json.*{message}"):
        coco_with(change)


def test_real_annotations_give_the_published_instance_categories(real_data):
    coco = Coco(CocoFolder(real_data / "coco"))
    truth = read_rows(real_data / "chair" / "ground_truth_150_images.jsonl")
    assert {key: sorted(coco.image(key).categories) for key in coco.image_ids} == {
        row["image_id"]: row["instances_only"] for row in truth
    }

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from reliability_suite.data.coco import Coco
from reliability_suite.data.coco_folder import CocoFolder
from reliability_suite.data.images import ImageFile
from reliability_suite.data.pope import question_file, read_questions
from reliability_suite.errors import DataError
from tests.support import DEMO_DATA, SCENES, read_rows, write_rows

ROWS = [
    {"question_id": 1, "image": "a.jpg", "text": "Is there a caf\u00e9\u2028 here?", "label": "yes"},
    {"question_id": 7, "image": "b.jpg", "text": "Is there a dog?", "label": "no"},
]
LINES = [json.dumps(row, ensure_ascii=False) for row in ROWS]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + "\r\n".join(LINES) + "\r\n",
        "\n\n" + "\n  \n".join(LINES),
        json.dumps(ROWS, indent=2),
        "\n".join(LINES).replace(": 7", ': "7"').replace('"yes"', '" YES"'),
    ],
)
def test_questions_as_people_save_them(text):
    Path("q.json").write_bytes(text.encode())
    assert [question.model_dump() for question in read_questions(Path("q.json"))] == ROWS


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (LINES[1][:-5], "line 2, column .*not valid JSON"),
        (LINES[1].replace('"no"', '"maybe"'), "line 2: label.*'maybe'"),
        (LINES[1].replace("image", "picture"), "line 2: image is missing"),
        (LINES[1].replace("Is there a dog?", " "), "line 2: text"),
        (LINES[1].replace("7", "1"), "line 2: question_id 1 is used twice"),
        (LINES[1].replace('"no"', '"yes"'), "every label is the same"),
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


def test_a_relabelling_stands_in_only_for_a_missing_official_file(tmp_path):
    relabelled = write_rows(tmp_path / "coco_repope_random.json", ROWS)
    assert question_file(tmp_path, "random") == relabelled
    official = write_rows(tmp_path / "coco_pope_random.json", ROWS)
    assert question_file(tmp_path, "random") == official


@pytest.mark.parametrize("content", [b"", b"<html>404</html>", SCENES[0].read_bytes()[:-150]])
def test_a_corrupt_image_is_named(content):
    Path("bad.jpg").write_bytes(content)
    with pytest.raises(DataError, match=r"bad\.jpg is corrupt"):
        ImageFile.checked(Path("bad.jpg"))


@pytest.mark.parametrize(
    ("mode", "grey"), [("L", 128), ("LA", (128, 255)), ("I;16", 128 * 257), ("CMYK", (0, 0, 0, 127))]
)
def test_any_mode_of_image_gives_the_same_pixels(mode, grey):
    Image.new(mode, (8, 8), grey).save("grey.tiff")
    assert ImageFile.checked(Path("grey.tiff")).load().getpixel((0, 0)) == (128, 128, 128)


def test_an_image_replaced_after_its_check_is_refused():
    image = ImageFile.checked(Path(shutil.copy(SCENES[0], "a.jpg")))
    shutil.copy(SCENES[1], "a.jpg")
    with pytest.raises(DataError, match="changed during the run"):
        image.load()


def coco_with(change):
    shutil.copytree(DEMO_DATA / "coco" / "annotations", "coco/annotations")
    path = Path("coco/annotations/instances_val2014.json")
    dataset = json.loads(path.read_text())
    change(dataset)
    path.write_text(json.dumps(dataset))
    return Coco(CocoFolder(Path("coco")))


def test_coco_ids_may_be_strings():
    def quote(dataset):
        for row in dataset["annotations"]:
            row["image_id"] = str(row["image_id"])

    coco, clean = coco_with(quote), Coco(CocoFolder(DEMO_DATA / "coco"))
    assert all(coco.image(key).categories == clean.image(key).categories for key in clean.image_ids)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.pop("categories"), "lists no categories"),
        (lambda data: data["annotations"][3].pop("category_id"), "a row has no 'category_id'"),
        (lambda data: data["annotations"][3].update(category_id=999), "names category 999"),
        (lambda data: data["annotations"][3].update(image_id=-5), "names image -5"),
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

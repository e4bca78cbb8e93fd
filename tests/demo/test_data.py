"""The shipped data agrees with itself, and with the code that draws it."""

import json
import tomllib
from collections import Counter
from itertools import permutations
from statistics import fmean

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask
from pycocotools.coco import COCO

from fixtures.training.dataset import shipped_scenes, write_data
from fixtures.training.drawing import draw
from fixtures.training.scenes import make_scene
from reliability_suite.scoring import Vocabulary, find_objects

SPLITS = ("random", "popular", "adversarial")


@pytest.fixture(scope="module")
def coco(demo_folder):
    return COCO(demo_folder / "data/coco/annotations/instances_val2014.json")


@pytest.fixture(scope="module")
def present(coco):
    """The categories in each image, by file name."""
    return {
        image["file_name"]: {coco.cats[row["category_id"]]["name"] for row in coco.imgToAnns[image_id]}
        for image_id, image in coco.imgs.items()
    }


@pytest.fixture(scope="module")
def pope(demo_folder):
    files = {split: demo_folder / f"data/pope/coco_pope_{split}.json" for split in SPLITS}
    return {split: list(map(json.loads, file.read_text().splitlines())) for split, file in files.items()}


def asked(row):
    return row["text"].split()[3]


@pytest.mark.parametrize("split", SPLITS)
def test_pope_labels_are_balanced_and_agree_with_the_annotations(pope, present, split):
    rows = pope[split]
    assert [row["label"] for row in rows] == ["yes", "no"] * 200
    assert len({(row["image"], row["text"]) for row in rows}) == len(rows)
    for row in rows:
        assert (asked(row) in present[row["image"]]) == (row["label"] == "yes")


def test_each_split_has_its_own_kind_of_negative(pope, present):
    popularity = Counter(name for names in present.values() for name in names)
    together = Counter(pair for names in present.values() for pair in permutations(names, 2))

    def most(score):
        pairs = {split: zip(rows[::2], rows[1::2], strict=True) for split, rows in pope.items()}
        return max(SPLITS, key=lambda split: fmean(score(asked(yes), asked(no)) for yes, no in pairs[split]))

    assert most(lambda yes, no: popularity[no]) == "popular"
    assert most(lambda yes, no: together[yes, no]) == "adversarial"
    assert most(lambda yes, no: -popularity[no]) == "random"


def test_reference_captions_name_the_annotated_objects(demo_folder, present):
    objects = Vocabulary(tomllib.loads((demo_folder / "reliability.toml").read_text())["chair"]["objects"])
    captions = COCO(demo_folder / "data/coco/annotations/captions_val2014.json")
    named = {
        captions.imgs[row["image_id"]]["file_name"]: {
            mention.category for mention in find_objects(row["caption"], objects)
        }
        for row in captions.anns.values()
    }
    assert named == present


def test_boxes_and_areas_match_their_outlines(coco):
    large = [row for row in coco.anns.values() if row["area"] > 100]
    assert len(large) > 300
    for row in large:
        outline = coco.annToRLE(row)
        assert mask.toBbox(outline) == pytest.approx(row["bbox"], abs=5)  # a thin tip covers no pixel
        assert mask.area(outline) == pytest.approx(row["area"], rel=0.2)


def test_the_shipped_files_are_what_the_code_writes(demo_folder, coco, tmp_path):
    write_data(tmp_path)
    written = sorted(tmp_path.rglob("*.json"))
    assert len(written) == 7
    for file in written:
        assert file.read_text() == (demo_folder / "data" / file.relative_to(tmp_path)).read_text()
    for image_id, scene in shipped_scenes().items():
        with Image.open(demo_folder / "data/coco/val2014" / coco.imgs[image_id]["file_name"]) as image:
            # Not byte for byte: JPEG libraries differ a little.
            assert np.abs(np.asarray(image, float) - np.asarray(draw(scene), float)).mean() < 0.5


@pytest.mark.parametrize("split", ["tower", "language"])
def test_training_streams_do_not_repeat_the_shipped_one(split):
    shipped = shipped_scenes()
    assert not {make_scene(split, "group", index) for index in range(10 * len(shipped))} & {*shipped.values()}

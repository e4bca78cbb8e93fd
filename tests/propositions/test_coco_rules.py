"""What outlines and captions are trusted to establish."""

import pytest

from reliability_suite.data.coco import Coco
from reliability_suite.data.coco_folder import CocoFolder
from reliability_suite.errors import DataError
from reliability_suite.propositions.coco_pairs import AnnotatedImages
from reliability_suite.propositions.english import count_question, existence_question
from tests.propositions.annotations import outline, write_coco

DOG, PERSON = outline("dog"), outline("person")


def photograph(outlines, *captions):
    coco = Coco(CocoFolder(write_coco(outlines, captions or ["A nice day."])))
    return next(AnnotatedImages(coco, smallest=0.01, usable=lambda image: True).shuffled())


@pytest.mark.parametrize(
    ("outlines", "caption", "category", "lacks"),
    [
        ([DOG], "A dog.", "cat", True),
        ([DOG], "A dog and two kittens.", "cat", False),
        ([DOG, outline("cat", area=1)], "A dog.", "cat", False),
        ([DOG, outline("cat", crowd=1)], "A dog.", "cat", False),
        ([outline("car")], "A street.", "truck", False),
        ([DOG], "A dog in a van.", "truck", False),
        ([outline("pizza")], "A pizza.", "dining table", False),
        ([outline("dining table")], "A table.", "pizza", True),
    ],
)
def test_an_absent_object_has_no_trace_in_the_annotations(outlines, caption, category, lacks):
    assert photograph(outlines, caption).surely_lacks(category) == lacks


@pytest.mark.parametrize(
    ("one", "caption", "has"),
    [
        (DOG, "A park.", True),
        (outline("dog", area=99), "A dog.", False),
        (outline("dog", crowd=1), "Dogs.", False),
        (outline("dining table"), "A counter.", False),
        (outline("dining table"), "A table.", True),
    ],
)
def test_a_present_object_can_be_seen(one, caption, has):
    assert photograph([one], caption).surely_has(one["category"]) == has


@pytest.mark.parametrize(
    ("outlines", "captions", "count"),
    [
        ([DOG], ["A puppy."], 1),
        ([DOG] * 2, ["A dog.", "Two small brown dogs."], 2),
        ([DOG] * 3, ["3 dogs."], 3),
        ([PERSON] * 3, ["A man and two boys."], 3),
        ([outline("sheep")] * 2, ["Two sheep."], 2),
        ([DOG], ["A park."], None),
        ([DOG] * 2, ["A dog behind a post."], None),
        ([DOG] * 2, ["Dogs in a park."], None),
        ([DOG], ["A dog.", "Dogs in a park."], None),
        ([DOG] * 2, ["Two dogs.", "Three dogs."], None),
        ([PERSON] * 2, ["Two men.", "A group of people."], None),
        ([DOG, outline("dog", crowd=1)], ["Two dogs."], None),
        ([DOG, outline("dog", area=5)], ["Two dogs."], None),
        ([outline("car"), outline("truck")], ["A car."], None),
        ([outline("pizza")], ["A pizza."], None),
    ],
)
def test_a_count_needs_outlines_and_captions_to_agree(outlines, captions, count):
    assert photograph(outlines, *captions).sure_count(outlines[0]["category"]) == count


def test_an_outline_without_a_box_is_named():
    with pytest.raises(DataError, match=r"instances_val2014\.json, image 1, annotation 0: bbox is missing"):
        photograph([{"category": "dog", "area": 900}])


def test_questions_are_grammatical():
    assert [existence_question(name) for name in ("oven", "skis", "tv")] == [
        "Is there an oven in the image?",
        "Are there skis in the image?",
        "Is there a TV or monitor in the image?",
    ]
    nouns = {
        "person": "people",
        "wine glass": "wine glasses",
        "knife": "knives",
        "mouse": "computer mice",
        "tv": "TVs or monitors",
        "puppy": "puppies",
    }
    for one, many in nouns.items():
        assert count_question(one, "two") == f"Are there exactly two {many} in the image?"

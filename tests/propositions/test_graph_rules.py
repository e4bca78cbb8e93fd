"""What a scene graph is trusted to establish. Each case is beside an image that could mirror it."""

import pytest

from reliability_suite.errors import DataError
from tests.propositions.annotations import load, thing, write_gqa


def asked(task, *images):
    """The first image's true question and false one, or None."""
    try:
        rows = load(write_gqa(*images), size=4, tasks=[task]).propositions
    except DataError as error:
        assert f"only 0 of the 4 for {task}" in str(error)
        return None
    labelled = {row.label: row.question for row in rows if row.image == "1.jpg"}
    return labelled["yes"], labelled["no"]


@pytest.mark.parametrize(
    ("listed", "other", "true", "false"),
    [
        ("red", "green", "red", "green"),
        ("Light Blue", "yellow", "blue", "yellow"),
        ("grey", "pink", "gray", "pink"),
        ("wooden", "steel", "made of wood", "made of metal"),
        ("circular", "square", "round", "square"),
    ],
)
def test_an_attribute_is_swapped_within_its_type(listed, other, true, false):
    questions = asked("attribute", [thing("box", listed, "old")], [thing("box", other)])
    assert questions == (f"Is the box {true}?", f"Is the box {false}?")


@pytest.mark.parametrize(
    "things",
    [
        [thing("couch", "red", "green")],
        [thing("couch", "red", "teal")],
        [thing("couch", "red", "green and gold")],
        [thing("couch", "red", "striped")],
        [thing("couch", "yellow")],
        [thing("couch", "wood")],
        [thing("couch", "red"), thing("cushion", "green", side=5)],
        [thing("couch", "red", side=9)],
        [thing("couches", "red")],
        [thing("couch", "red"), thing("couch", x=50, side=1)],
        [thing("couch", "red"), thing("couches", x=50)],
        [thing("couch", "red"), thing("sofa", x=50)],
        [thing("sign", "red"), thing("parking sign", x=50)],
        [thing("red couch", "red")],
        [thing("couch is here.", "red")],
        [thing("wheel", "red")],
        [thing("man", "white")],
    ],
)
def test_a_doubtful_attribute_is_not_asked(things):
    assert asked("attribute", things, [thing("couch", "green")]) is None


def test_left_and_right_come_from_the_boxes():
    wrongly_listed = thing("cup", relations=[("to the right of", 1)])
    images = [wrongly_listed, thing("lamp", x=50)], [thing("cup", x=50), thing("lamp")]
    assert asked("relation", *images) in {
        ("Is the cup left of the lamp?", "Is the cup right of the lamp?"),
        ("Is the lamp right of the cup?", "Is the lamp left of the cup?"),
    }
    assert asked("relation", [thing("cup"), thing("lamp", x=21)], images[1]) is None


def test_above_and_below_need_the_boxes_and_the_graph():
    mirror = [thing("cup", y=50, relations=[("under", 1)]), thing("lamp")]
    cup = thing("cup", relations=[("above", 1)])
    assert asked("relation", [cup, thing("lamp", y=50)], mirror) in {
        ("Is the cup above the lamp?", "Is the cup below the lamp?"),
        ("Is the lamp below the cup?", "Is the lamp above the cup?"),
    }
    assert asked("relation", [cup, thing("lamp", y=10)], mirror) is None
    assert asked("relation", [thing("cup"), thing("lamp", y=50)], mirror) is None


def test_a_mirror_about_the_same_thing_is_preferred():
    others = [[thing(name, "green")] for name in ("door", "fence", "kite", "bag")]
    data = write_gqa(*others, [thing("car", "red")], [thing("car", "green")])
    for seed in range(5):
        rows = load(data, seed, size=4, tasks=["attribute"]).propositions
        assert {row.question for row in rows} == {"Is the car red?", "Is the car green?"}

"""The things in a scene graph that "the ..." can point to."""

import re
from collections import Counter
from functools import cache
from typing import Any

from reliability_suite.data.scene_graphs import SceneGraph, Thing
from reliability_suite.propositions.english import names_several, stem
from reliability_suite.scoring.objects import annotated_objects
from reliability_suite.scoring.words import word_keys, word_set

# Visual Genome's names are free text, and some are sentences.
_NAME = re.compile(r"[^\W\d_]+(?:[ -][^\W\d_]+){0,2}")
_NO_PART_OF_A_NAME = word_set("a an and are has in is it of on that the this with")
# These come in twos or more, or have no edge, so the one that was boxed is not the only one.
_NEVER_ALONE = word_set(
    "air area arm back background boot bottom branch cloud corner ear edge eye finger foot front glove hand "
    "headlight hoof horn image knee leaf leg letter light line part paw photo picture reflection room scene "
    "shadow shoe shoulder side sleeve sneaker sock spot stripe tile tire top wheel window wing"
)


def referents(graph: SceneGraph, smallest: float) -> dict[str, Thing]:
    """By name, those that are large enough to see and that nothing else in the graph could be taken for."""
    taken = Counter(kind for thing in graph.things for kind in _kinds(thing.name))
    return {
        thing.name: thing
        for thing in graph.things
        if thing.box.area > 0
        and thing.box.area >= smallest * graph.width * graph.height
        and _names_one_thing(thing.name)
        and all(taken[kind] == 1 for kind in _kinds(thing.name))
    }


def is_person(thing: Thing) -> bool:
    return "person" in _kinds(thing.name)


def described(thing: Thing) -> dict[str, Any]:
    return {"id": thing.id, "name": thing.name, "box": list(thing.box)}


@cache
def _kinds(name: str) -> frozenset[str]:
    """Its last noun and its COCO category: a "parking sign" clashes with "signs", a "sofa" with a "couch"."""
    categories = [mention.category for mention in annotated_objects(name) if mention.end == len(name)]
    return frozenset([*map(stem, word_keys(name)[-1:]), *categories])


@cache
def _names_one_thing(name: str) -> bool:
    words = word_keys(name)
    if not _NAME.fullmatch(name) or _NO_PART_OF_A_NAME.intersection(words):
        return False
    return not names_several(words[-1]) and words[-1] not in _NEVER_ALONE

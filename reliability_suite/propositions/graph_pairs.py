"""Attribute and relation pairs, about the objects of a scene graph that a question can name unambiguously."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import combinations
from typing import Any

from reliability_suite.common.round_robin import round_robin
from reliability_suite.propositions.english import attribute_question, names_several, relation_question, stem
from reliability_suite.propositions.pairs import Fact, Pair, mirrored_pairs, shuffled
from reliability_suite.propositions.scene_graphs import Relation, SceneGraph, Thing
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
_SYNONYMS = [
    word_set(group)
    for group in (
        "gray grey",
        "wood wooden",
        "metal metallic steel iron aluminum",
        "concrete cement",
        "round circular",
        "rectangular rectangle",
        "triangular triangle",
    )
]
# What one person calls by a word of a group, another may call by another.
_NEIGHBOURS = [
    word_set(group)
    for group in (
        "white gray grey silver",
        "black gray grey dark",
        "black brown dark",
        "black blue navy dark",
        "blue gray grey",
        "brown gray grey",
        "white cream beige tan ivory yellow",
        "brown tan beige khaki gold golden blond blonde yellow orange",
        "red orange brown rust rusty copper bronze",
        "red pink purple maroon burgundy magenta",
        "pink orange peach",
        "blue purple violet lavender",
        "blue green teal turquoise aqua cyan",
        "green yellow lime olive",
        "brick concrete cement stone rock marble granite",
        "glass plastic clear ceramic porcelain",
        "leather plastic vinyl rubber",
        "metal metallic steel iron aluminum chrome silver brass plastic",
        "paper cardboard plastic",
        "wood wooden wicker bamboo",
        "square rectangular rectangle",
        "round circular oval curved cylindrical",
    )
]
_SHADES = word_set("bright dark light pale")
_MANY_COLOURS = word_set(
    "checkered colorful colourful floral multi multicolored multicoloured patterned plaid rainbow spotted "
    "striped"
)
# A box this far inside another may be one of its parts.
_INSIDE = 0.8
_OPPOSITES = {"left of": "right of", "right of": "left of", "above": "below", "below": "above"}
_VERTICAL = dict.fromkeys(("above", "over", "on top of", "hanging above", "hanging over"), "above") | (
    dict.fromkeys(("below", "under", "beneath", "underneath"), "below")
)
# The clear space between two boxes, as a share of the image's side.
_LEAST_GAP = 0.02


def _referents(graph: SceneGraph, smallest: float) -> dict[str, Thing]:
    """The objects, by name, that are large enough to see and that nothing else could be taken for."""
    taken = Counter(kind for thing in graph.things for kind in _kinds(thing.name))
    return {
        thing.name: thing
        for thing in graph.things
        if thing.box.area > 0
        and thing.box.area >= smallest * graph.width * graph.height
        and _names_one_thing(thing.name)
        and all(taken[kind] == 1 for kind in _kinds(thing.name))
    }


def _described(thing: Thing) -> dict[str, Any]:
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


def attribute_pairs(
    graphs: Sequence[SceneGraph], lexicon: Mapping[str, tuple[str, ...]], smallest: float, seed: int
) -> Iterator[Pair]:
    """An object's colour, material or shape, against another that it cannot be said to have."""

    def facts(kind: str) -> Iterator[Fact]:
        return round_robin(_attribute_facts(graph, kind, lexicon[kind], smallest, seed) for graph in graphs)

    return mirrored_pairs(map(facts, sorted(lexicon)))


def _attribute_facts(
    graph: SceneGraph, kind: str, values: tuple[str, ...], smallest: float, seed: int
) -> Iterator[Fact]:
    if not any(_stated(thing.attributes, values) for thing in graph.things):
        return
    things = _referents(graph, smallest)
    for name in shuffled(things, seed, graph.image, kind):
        thing = things[name]
        stated = _stated(thing.attributes, values)
        # Asked of a person, "black" and "white" are about race. A "brick wall" answers its own question.
        if len(stated) != 1 or "person" in _kinds(name) or _suggested(name, values):
            continue
        if not _MANY_COLOURS.isdisjoint(word_keys(" ".join(thing.attributes))):
            continue
        (value,) = stated
        swaps = shuffled(set(values) - stated - _possible(thing, graph, values), seed, graph.image, name)
        evidence = _described(thing) | {"attributes": list(thing.attributes)}
        yield Fact(graph.image, name, value, swaps, partial(attribute_question, name), evidence, kind)


def _possible(thing: Thing, graph: SceneGraph, values: tuple[str, ...]) -> set[str]:
    """The values that the thing, or a part of it, may have."""
    parts = (part for part in graph.things if part.box.overlap(thing.box) >= _INSIDE * part.box.area)
    return {value for part in parts for phrase in part.attributes for value in _suggested(phrase, values)}


@cache
def _stated(attributes: tuple[str, ...], values: tuple[str, ...]) -> frozenset[str]:
    stated = set()
    for phrase in attributes:
        plain = " ".join(word for word in word_keys(phrase) if word not in _SHADES)
        synonyms = (word for group in _SYNONYMS if plain in group for word in sorted(group))
        stated.update([word for word in (phrase, plain, *synonyms) if word in values][:1])
    return frozenset(stated)


@cache
def _suggested(phrase: str, values: tuple[str, ...]) -> frozenset[str]:
    words = {phrase, *word_keys(phrase)}
    near = words.union(*(group for group in (*_SYNONYMS, *_NEIGHBOURS) if group & words))
    return frozenset(near.intersection(values))


def relation_pairs(graphs: Sequence[SceneGraph], smallest: float, seed: int) -> Iterator[Pair]:
    """Where one object lies from another, against the opposite, which their boxes rule out."""
    horizontal = round_robin(_horizontal(graph, smallest, seed) for graph in graphs)
    vertical = round_robin(_vertical(graph, smallest, seed) for graph in graphs)
    return mirrored_pairs([horizontal, vertical])


def _horizontal(graph: SceneGraph, smallest: float, seed: int) -> Iterator[Fact]:
    for first, second in _object_pairs(graph, smallest, seed):
        if second.box.x - first.box.right >= _LEAST_GAP * graph.width:
            yield _relation_fact(graph, first, "left of", second)
        elif first.box.x - second.box.right >= _LEAST_GAP * graph.width:
            yield _relation_fact(graph, first, "right of", second)


def _vertical(graph: SceneGraph, smallest: float, seed: int) -> Iterator[Fact]:
    """Above or below, where the graph says so too: higher in the picture may only be further away."""
    listed: dict[tuple[str, str, str], Relation] = {}
    for relation in graph.relations:
        if predicate := _VERTICAL.get(" ".join(relation.predicate.split())):
            listed[relation.subject, predicate, relation.object] = relation
            listed.setdefault((relation.object, _OPPOSITES[predicate], relation.subject), relation)
    for first, second in _object_pairs(graph, smallest, seed) if listed else ():
        for predicate, upper, lower in (("above", first, second), ("below", second, first)):
            said = listed.get((first.id, predicate, second.id))
            if said and lower.box.y - upper.box.bottom >= _LEAST_GAP * graph.height:
                yield _relation_fact(graph, first, predicate, second, said)


def _object_pairs(graph: SceneGraph, smallest: float, seed: int) -> Iterator[tuple[Thing, Thing]]:
    """Every two referents. Two names keep their order in all images, so that a question recurs."""
    things = _referents(graph, smallest)
    pairs = {"/".join(names): names for names in combinations(shuffled(things, seed), 2)}
    for key in shuffled(pairs, seed, graph.image):
        first, second = pairs[key]
        yield things[first], things[second]


def _relation_fact(
    graph: SceneGraph, first: Thing, predicate: str, second: Thing, said: Relation | None = None
) -> Fact:
    evidence = {"subject": _described(first), "object": _described(second)}
    if said:
        evidence["listed"] = said._asdict()
    names = first.name, second.name
    ask = partial(relation_question, *names)
    return Fact(graph.image, names, predicate, [_OPPOSITES[predicate]], ask, evidence)

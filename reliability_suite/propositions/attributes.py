"""A thing's colour, material or shape, against another that it cannot be said to have."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial

from reliability_suite.common.round_robin import round_robin
from reliability_suite.data.scene_graphs import SceneGraph, Thing
from reliability_suite.propositions.drawing import shuffled
from reliability_suite.propositions.english import attribute_question
from reliability_suite.propositions.pairs import Fact, Pair, mirrored_pairs
from reliability_suite.propositions.referents import described, is_person, referents
from reliability_suite.scoring.words import word_keys, word_set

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


def attribute_pairs(
    graphs: Sequence[SceneGraph], lexicon: Mapping[str, tuple[str, ...]], smallest: float, seed: int
) -> Iterator[Pair]:
    def facts(kind: str) -> Iterator[Fact]:
        return round_robin(_facts(graph, kind, lexicon[kind], smallest, seed) for graph in graphs)

    return mirrored_pairs(map(facts, sorted(lexicon)))


def _facts(
    graph: SceneGraph, kind: str, values: tuple[str, ...], smallest: float, seed: int
) -> Iterator[Fact]:
    if not any(_stated(thing.attributes, values) for thing in graph.things):
        return
    things = referents(graph, smallest)
    for name in shuffled(things, seed, graph.image, kind):
        thing = things[name]
        stated = _stated(thing.attributes, values)
        # Asked of a person, "black" and "white" are about race. A "brick wall" answers its own question.
        if len(stated) != 1 or is_person(thing) or _suggested(name, values):
            continue
        if not _MANY_COLOURS.isdisjoint(word_keys(" ".join(thing.attributes))):
            continue
        (value,) = stated
        swaps = shuffled(set(values) - stated - _possible(thing, graph, values), seed, graph.image, name)
        evidence = described(thing) | {"attributes": list(thing.attributes)}
        yield Fact(graph.image, name, value, swaps, partial(attribute_question, name), evidence, kind)


def _possible(thing: Thing, graph: SceneGraph, values: tuple[str, ...]) -> set[str]:
    """The values that the thing, or a part of it, may have."""
    parts = (one for one in graph.things if one.box.overlap(thing.box) >= _INSIDE * one.box.area)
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

"""Where one thing lies from another, against the opposite, which their boxes rule out."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations

from reliability_suite.common.round_robin import round_robin
from reliability_suite.data.scene_graphs import Relation, SceneGraph, Thing
from reliability_suite.propositions.drawing import shuffled
from reliability_suite.propositions.english import relation_question
from reliability_suite.propositions.pairs import Fact, Pair, mirrored_pairs
from reliability_suite.propositions.referents import described, referents

_OPPOSITES = {"left of": "right of", "right of": "left of", "above": "below", "below": "above"}
_VERTICAL = dict.fromkeys(("above", "over", "on top of", "hanging above", "hanging over"), "above") | (
    dict.fromkeys(("below", "under", "beneath", "underneath"), "below")
)
# The clear space between two boxes, as a share of the image's side.
_LEAST_GAP = 0.02


def relation_pairs(graphs: Sequence[SceneGraph], smallest: float, seed: int) -> Iterator[Pair]:
    across = round_robin(_across(graph, smallest, seed) for graph in graphs)
    down = round_robin(_down(graph, smallest, seed) for graph in graphs)
    return mirrored_pairs([across, down])


def _across(graph: SceneGraph, smallest: float, seed: int) -> Iterator[Fact]:
    for first, second in _couples(graph, smallest, seed):
        if second.box.x - first.box.right >= _LEAST_GAP * graph.width:
            yield _fact(graph, first, "left of", second)
        elif first.box.x - second.box.right >= _LEAST_GAP * graph.width:
            yield _fact(graph, first, "right of", second)


def _down(graph: SceneGraph, smallest: float, seed: int) -> Iterator[Fact]:
    """Higher in the picture may only mean further away, so the graph has to say it too."""
    listed: dict[tuple[str, str, str], Relation] = {}
    for relation in graph.relations:
        if predicate := _VERTICAL.get(" ".join(relation.predicate.split())):
            listed[relation.subject, predicate, relation.object] = relation
            listed.setdefault((relation.object, _OPPOSITES[predicate], relation.subject), relation)
    for first, second in _couples(graph, smallest, seed) if listed else ():
        for predicate, upper, lower in (("above", first, second), ("below", second, first)):
            said = listed.get((first.id, predicate, second.id))
            if said and lower.box.y - upper.box.bottom >= _LEAST_GAP * graph.height:
                yield _fact(graph, first, predicate, second, said)


def _couples(graph: SceneGraph, smallest: float, seed: int) -> Iterator[tuple[Thing, Thing]]:
    """Two names come in the same order in every image, so that the same question recurs."""
    things = referents(graph, smallest)
    couples = {"/".join(names): names for names in combinations(shuffled(things, seed), 2)}
    for key in shuffled(couples, seed, graph.image):
        first, second = couples[key]
        yield things[first], things[second]


def _fact(
    graph: SceneGraph, first: Thing, predicate: str, second: Thing, said: Relation | None = None
) -> Fact:
    evidence = {"subject": described(first), "object": described(second)}
    if said:
        evidence["listed"] = said._asdict()
    names = first.name, second.name
    ask = partial(relation_question, *names)
    return Fact(graph.image, names, predicate, [_OPPOSITES[predicate]], ask, evidence)

"""What COCO's outlines and captions, taken together, establish about an image."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from reliability_suite.data.coco import Coco, Instance
from reliability_suite.data.scene_graphs import SceneGraph, Thing
from reliability_suite.propositions.categories import LOOSELY_DRAWN, UNCOUNTABLE, has_lookalike, may_be_missed
from reliability_suite.propositions.drawing import shuffled
from reliability_suite.propositions.english import spoken
from reliability_suite.propositions.quantities import Quantity, quantity
from reliability_suite.scoring import Mention, Vocabulary
from reliability_suite.scoring.objects import annotated_objects


class Photograph:
    def __init__(self, coco: Coco, image_id: int, vocabulary: Vocabulary, smallest: float) -> None:
        self._coco, self._id, self._vocabulary, self._smallest = coco, image_id, vocabulary, smallest
        self._layout = coco.layout(image_id)
        self.image = self._layout.image
        self.outlined: dict[str, list[Instance]] = {}
        for instance in self._layout.instances:
            self.outlined.setdefault(instance.category, []).append(instance)

    @cached_property
    def _mentions(self) -> dict[str, dict[str, list[Mention]]]:
        """By category, then by caption."""
        mentions: dict[str, dict[str, list[Mention]]] = {}
        for caption in set(self._coco.captions_of(self._id)):
            for mention in annotated_objects(caption, self._vocabulary):
                mentions.setdefault(mention.category, {}).setdefault(caption, []).append(mention)
        return mentions

    @cached_property
    def seen(self) -> frozenset[str]:
        return frozenset(self.outlined.keys() | self._mentions.keys())

    def surely_has(self, category: str) -> bool:
        visible = any(not one.crowd and one.share >= self._smallest for one in self.outlined[category])
        return visible and (category not in LOOSELY_DRAWN or category in self._mentions)

    def surely_lacks(self, category: str) -> bool:
        return not (
            category in self.seen or has_lookalike(category, self.seen) or may_be_missed(category, self.seen)
        )

    def sure_count(self, category: str) -> int | None:
        """A caption has to give the same number, since one object is often outlined in two pieces."""
        count = self._uncontested_count(category)
        return count if count and Quantity(count, exact=True) in self._quantities(category) else None

    def _uncontested_count(self, category: str) -> int | None:
        instances = self.outlined[category]
        # One tiny instance suggests others, further off, that nobody outlined.
        if category in UNCOUNTABLE or any(one.crowd or one.share < self._smallest for one in instances):
            return None
        if has_lookalike(category, self.seen) or not self.surely_has(category):
            return None
        contested = any(said.least > len(instances) for said in self._quantities(category))
        return None if contested else len(instances)

    def _quantities(self, category: str) -> list[Quantity]:
        return [quantity(*named) for named in self._mentions.get(category, {}).items()]

    def evidence(self, category: str) -> dict[str, Any]:
        return {
            "category": category,
            "instances": [{"id": one.id, "box": list(one.box)} for one in self.outlined[category]],
            "captions": sorted(map(str.strip, self._mentions.get(category, ()))),
        }

    def graph(self) -> SceneGraph:
        """The objects that are surely alone of their kind."""
        things = [
            Thing(str(first.id), spoken(category), first.box)
            for category, (first, *others) in self.outlined.items()
            if not others and self._uncontested_count(category)
        ]
        return SceneGraph(self.image, self._layout.width, self._layout.height, things)


class Photographs:
    """Read only as far as they are needed."""

    def __init__(self, coco: Coco, smallest: float, usable: Callable[[str], bool]) -> None:
        self.coco, self._smallest, self._usable = coco, smallest, usable
        known = Vocabulary.coco().words
        self._vocabulary = Vocabulary(
            {name: sorted(set(known.get(name, ())) - coco.categories) for name in coco.categories}
        )

    def shuffled(self, *salt: str | int) -> Iterator[Photograph]:
        for image_id in shuffled(self.coco.image_ids, *salt):
            photograph = Photograph(self.coco, image_id, self._vocabulary, self._smallest)
            if self._usable(photograph.image):
                yield photograph

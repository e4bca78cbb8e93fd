"""What COCO's outlines and captions, taken together, establish about an image."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from reliability_suite.data.coco import Coco, Instance
from reliability_suite.data.scene_graphs import SceneGraph, Thing
from reliability_suite.propositions.categories import LOOSELY_DRAWN, UNCOUNTABLE, has_lookalike, may_be_missed
from reliability_suite.propositions.drawing import shuffled
from reliability_suite.propositions.english import NUMBERS, names_several, spoken
from reliability_suite.scoring import Mention, Vocabulary, find_objects
from reliability_suite.scoring.words import word_keys

# The least that a word before a noun stands for.
_QUANTITIES = (
    {number: count for count, number in enumerate(NUMBERS, 1)}
    | {str(count): count for count in range(1, len(NUMBERS) + 1)}
    | {"several": 3, "group": 3, "bunch": 4, "many": 5, "herd": 5, "flock": 5, "crowd": 11}
)
_WORDS_BEFORE = 3


class Photograph:
    def __init__(self, coco: Coco, image_id: int, vocabulary: Vocabulary, smallest: float) -> None:
        self._coco, self._id, self._vocabulary, self._smallest = coco, image_id, vocabulary, smallest
        self._layout = coco.layout(image_id)
        self.image = self._layout.image
        self.outlined: dict[str, list[Instance]] = {}
        for instance in self._layout.instances:
            self.outlined.setdefault(instance.category, []).append(instance)

    @cached_property
    def _mentions(self) -> dict[str, list[tuple[str, Mention]]]:
        mentions = defaultdict(list)
        for caption in self._coco.image(self._id).captions:
            for mention in find_objects(caption, self._vocabulary):
                mentions[mention.category].append((caption, mention))
        return dict(mentions)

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
        """One tiny instance suggests others, further off, that nobody outlined."""
        instances = self.outlined[category]
        if category in UNCOUNTABLE or any(one.crowd or one.share < self._smallest for one in instances):
            return None
        if has_lookalike(category, self.seen) or not self.surely_has(category):
            return None
        said = max((_least_number(*named) for named in self._mentions.get(category, ())), default=1)
        return len(instances) if said <= len(instances) else None

    def evidence(self, category: str) -> dict[str, Any]:
        return {
            "category": category,
            "instances": [{"id": one.id, "box": list(one.box)} for one in self.outlined[category]],
            "captions": sorted({caption.strip() for caption, _ in self._mentions.get(category, ())}),
        }

    def graph(self) -> SceneGraph:
        """The objects that are surely alone of their kind."""
        things = [
            Thing(str(first.id), spoken(category), first.box)
            for category, (first, *others) in self.outlined.items()
            if not others and self.sure_count(category)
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


def _least_number(caption: str, mention: Mention) -> int:
    if not names_several(word_keys(caption[mention.start : mention.end])[-1]):
        return 1
    before = word_keys(caption[: mention.start])[-_WORDS_BEFORE:]
    return max([2, *(_QUANTITIES.get(word, 0) for word in before)])

"""Existence and counting pairs, from what COCO's instances and captions together establish about an image."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from itertools import permutations
from typing import Any, NamedTuple

from reliability_suite.common.round_robin import round_robin
from reliability_suite.data.coco import Coco, Instance
from reliability_suite.propositions.english import (
    NUMBERS,
    count_question,
    existence_question,
    names_several,
    spoken,
)
from reliability_suite.propositions.pairs import Claim, Fact, Pair, mirrored_pairs, shuffled
from reliability_suite.propositions.proposition import TIERS, Tier
from reliability_suite.propositions.scene_graphs import SceneGraph, Thing
from reliability_suite.scoring import Mention, Vocabulary
from reliability_suite.scoring.objects import annotated_objects
from reliability_suite.scoring.words import word_keys


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split(", "))


# The categories of a group are easily taken for each other.
_CONFUSABLE = (
    "car, truck",
    "truck, bus",
    "bus, train",
    "bicycle, motorcycle",
    "chair, couch, bench",
    "couch, bed",
    "backpack, handbag, suitcase",
    "cup, wine glass, bottle, vase",
    "cup, bowl, vase",
    "vase, potted plant",
    "tv, laptop",
    "cell phone, remote",
    "oven, microwave, toaster",
    "sandwich, hot dog",
    "cake, donut",
    "apple, orange",
    "fork, knife, spoon",
    "skis, snowboard",
    "cow, sheep",
    "bear, teddy bear",
)

_MEALS = (
    "apple, banana, bowl, broccoli, cake, carrot, cup, donut, fork, hot dog, knife, orange, pizza, sandwich, "
    "spoon, wine glass"
)
_KITCHEN = "microwave, oven, refrigerator, sink, toaster"
_DESK = "keyboard, laptop, mouse, tv"
_STREET = "bus, fire hydrant, motorcycle, parking meter, stop sign, traffic light, truck"
# Each is often in the picture, and not outlined, beside any of these.
_OFTEN_MISSED = {
    "dining table": _names(f"{_MEALS}, {_DESK}, bottle, chair, couch, vase"),
    "chair": _names(f"{_DESK}, dining table, tennis racket"),
    "person": _names("baseball bat, baseball glove, bus, skis, snowboard, surfboard, tennis racket, tie"),
    "car": _names(_STREET),
    "bottle": _names(f"{_KITCHEN}, toothbrush"),
    "cup": _names(f"{_KITCHEN}, dining table"),
    "bowl": _names(f"{_KITCHEN}, dining table"),
    "sink": _names("oven, toothbrush"),
    "keyboard": _names("laptop"),
    "book": _names(f"{_DESK}, couch"),
}

# Outlined more widely than the word is used: a counter as a dining table, a van as a truck.
_LOOSELY_DRAWN = _names("bowl, couch, cup, dining table, handbag, oven, potted plant, suitcase, truck, vase")
# Outlined by the piece, the pair or the heap.
_UNCOUNTABLE = _names(
    "apple, banana, book, broccoli, cake, carrot, dining table, orange, oven, pizza, potted plant, sandwich, "
    "scissors, skis"
)

_EXACT = {word: count for count, name in enumerate(NUMBERS, 1) for word in (name, str(count)) if count > 1}
_AT_LEAST = {"several": 3, "group": 3, "bunch": 3, "herd": 3, "flock": 3, "many": 4, "crowd": 11}
_WORDS_BEFORE = 3
# A tier draws from its best few (3 of COCO's 80), so that it is not the same question every time.
_SHORTLISTED_SHARE = 0.04


@cache
def _lookalikes(category: str) -> set[str]:
    return {name for group in map(_names, _CONFUSABLE) if category in group for name in group} - {category}


class _Quantity(NamedTuple):
    least: int
    exact: bool


def _quantity(caption: str, mention: Mention) -> _Quantity:
    noun = word_keys(caption[mention.start : mention.end])[-1]
    several = names_several(noun)
    before = word_keys(caption[: mention.start])[-_WORDS_BEFORE:]
    for word in reversed(before) if several or noun == "sheep" else ():
        if word in _EXACT:
            return _Quantity(_EXACT[word], exact=True)
        if word in _AT_LEAST:
            return _Quantity(_AT_LEAST[word], exact=False)
    return _Quantity(2, exact=False) if several else _Quantity(1, exact=True)


class AnnotatedImage:
    def __init__(self, coco: Coco, image_id: int, vocabulary: Vocabulary, smallest: float) -> None:
        self._coco, self._id, self._vocabulary, self._smallest = coco, image_id, vocabulary, smallest
        self._layout = coco.layout(image_id)
        self.image = self._layout.image
        self.instances: dict[str, list[Instance]] = {}
        for instance in self._layout.instances:
            self.instances.setdefault(instance.category, []).append(instance)

    @cached_property
    def _mentions(self) -> dict[str, dict[str, list[Mention]]]:
        """The captions' mentions, by category and then by caption."""
        mentions: dict[str, dict[str, list[Mention]]] = {}
        for caption in set(self._coco.captions_of(self._id)):
            for mention in annotated_objects(caption, self._vocabulary):
                mentions.setdefault(mention.category, {}).setdefault(caption, []).append(mention)
        return mentions

    @cached_property
    def seen(self) -> frozenset[str]:
        return frozenset(self.instances.keys() | self._mentions.keys())

    def _is_clear(self, instance: Instance) -> bool:
        return not instance.crowd and instance.share >= self._smallest

    def surely_has(self, category: str) -> bool:
        visible = any(map(self._is_clear, self.instances[category]))
        return visible and (category not in _LOOSELY_DRAWN or category in self._mentions)

    def surely_lacks(self, category: str) -> bool:
        return self.seen.isdisjoint({category, *_lookalikes(category), *_OFTEN_MISSED.get(category, ())})

    def sure_count(self, category: str) -> int | None:
        """The count, if a caption agrees. One object is often outlined in two pieces."""
        count = self._uncontested_count(category)
        return count if count and _Quantity(count, exact=True) in self._quantities(category) else None

    def _uncontested_count(self, category: str) -> int | None:
        instances = self.instances[category]
        # One tiny instance suggests others, further off, that nobody outlined.
        if category in _UNCOUNTABLE or not all(map(self._is_clear, instances)):
            return None
        if _lookalikes(category) & self.seen or not self.surely_has(category):
            return None
        contested = any(said.least > len(instances) for said in self._quantities(category))
        return None if contested else len(instances)

    def _quantities(self, category: str) -> list[_Quantity]:
        """How many each caption says there are: "a man and two boys" is exactly three people."""
        quantities = []
        for caption, mentions in self._mentions.get(category, {}).items():
            counts, exact = zip(*(_quantity(caption, mention) for mention in mentions), strict=True)
            quantities.append(_Quantity(sum(counts), all(exact)))
        return quantities

    def evidence(self, category: str) -> dict[str, Any]:
        return {
            "category": category,
            "instances": [{"id": row.id, "box": list(row.box)} for row in self.instances[category]],
            "captions": sorted(map(str.strip, self._mentions.get(category, ()))),
        }

    def graph(self) -> SceneGraph:
        """The objects that are surely alone of their kind."""
        things = [
            Thing(str(first.id), spoken(category), first.box)
            for category, (first, *others) in self.instances.items()
            if not others and self._uncontested_count(category)
        ]
        return SceneGraph(self.image, self._layout.width, self._layout.height, things)


class AnnotatedImages:
    """COCO's usable images, each read only when it is reached."""

    def __init__(self, coco: Coco, smallest: float, usable: Callable[[str], bool]) -> None:
        self.coco, self._smallest, self._usable = coco, smallest, usable
        known = Vocabulary.coco().words
        self._vocabulary = Vocabulary(
            {name: sorted(set(known.get(name, ())) - coco.categories) for name in coco.categories}
        )

    def shuffled(self, *salt: str | int) -> Iterator[AnnotatedImage]:
        for image_id in shuffled(self.coco.image_ids, *salt):
            annotated = AnnotatedImage(self.coco, image_id, self._vocabulary, self._smallest)
            if self._usable(annotated.image):
                yield annotated


class _Priors:
    def __init__(self, coco: Coco) -> None:
        images = [coco.categories_in(image_id) for image_id in coco.image_ids]
        self._alone = Counter(name for names in images for name in names)
        self._together = Counter(pair for names in images for pair in permutations(names, 2))
        self._length = max(1, round(_SHORTLISTED_SHARE * len(coco.categories)))

    def shortlist(self, tier: Tier, present: str, absent: list[str]) -> list[str]:
        if tier == "random":
            return absent
        scores = {
            name: self._alone[name] if tier == "popular" else self._co_occurrence(present, name)
            for name in absent
        }
        ranked = sorted(filter(scores.__getitem__, absent), key=lambda name: (-scores[name], name))
        return ranked[: self._length]

    def _co_occurrence(self, first: str, second: str) -> float:
        """The Jaccard index of two categories' images. A plain count would find the popular again."""
        both = self._together[first, second]
        return both / (self._alone[first] + self._alone[second] - both)


def existence_pairs(images: AnnotatedImages, seed: int) -> Iterator[Pair]:
    """An object that is there, against an absent one: random, popular or co-occurring, in turn."""
    priors, categories = _Priors(images.coco), sorted(images.coco.categories)
    asked: set[tuple[str, str]] = set()

    def shown(annotated: AnnotatedImage) -> Iterator[tuple[AnnotatedImage, str]]:
        names = shuffled(annotated.instances, seed, annotated.image)
        return ((annotated, name) for name in names if annotated.surely_has(name))

    for annotated, present in round_robin(map(shown, images.shuffled(seed, "existence"))):
        image, tier = annotated.image, TIERS[len(asked) % len(TIERS)]
        lacking = [name for name in categories if (image, name) not in asked and annotated.surely_lacks(name)]
        for absent in shuffled(priors.shortlist(tier, present, lacking), seed, image, present)[:1]:
            asked.add((image, absent))
            yield Pair(
                image,
                Claim(existence_question(present), annotated.evidence(present)),
                Claim(existence_question(absent), {"category": absent, "seen": sorted(annotated.seen)}),
                tier=tier,
            )


def counting_pairs(images: AnnotatedImages, largest: int, seed: int) -> Iterator[Pair]:
    """A count, against one more or one fewer."""
    facts = round_robin(_counts(annotated, largest, seed) for annotated in images.shuffled(seed, "counting"))
    return mirrored_pairs([facts])


def _counts(annotated: AnnotatedImage, largest: int, seed: int) -> Iterator[Fact]:
    for category in shuffled(annotated.instances, seed, annotated.image, "counting"):
        count = annotated.sure_count(category)
        if count and count <= largest:
            # The larger first: ones are so common that they would use up every two.
            swaps = [NUMBERS[other - 1] for other in (count + 1, count - 1) if 1 <= other <= largest]
            ask, evidence = partial(count_question, category), annotated.evidence(category)
            yield Fact(annotated.image, category, NUMBERS[count - 1], swaps, ask, evidence)

"""Where COCO's annotations cannot be taken at their word."""

from collections.abc import Iterable


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split(", "))


def _linked(*groups: str) -> dict[str, frozenset[str]]:
    links: dict[str, frozenset[str]] = {}
    for group in map(_names, groups):
        links.update({name: links.get(name, frozenset()) | group - {name} for name in group})
    return links


_LOOKALIKES = _linked(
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
LOOSELY_DRAWN = _names("bowl, couch, cup, dining table, handbag, oven, potted plant, suitcase, truck, vase")
# Outlined by the piece, the pair or the heap.
UNCOUNTABLE = _names(
    "apple, banana, book, broccoli, cake, carrot, dining table, orange, oven, pizza, potted plant, sandwich, "
    "scissors, skis"
)


def has_lookalike(category: str, seen: Iterable[str]) -> bool:
    return not _LOOKALIKES.get(category, frozenset()).isdisjoint(seen)


def may_be_missed(category: str, seen: Iterable[str]) -> bool:
    return not _OFTEN_MISSED.get(category, frozenset()).isdisjoint(seen)

"""An object that is there, against one that is not: any, a popular one, or its usual companion."""

from collections import Counter
from collections.abc import Iterator
from itertools import permutations

from reliability_suite.common.round_robin import round_robin
from reliability_suite.data.coco import Coco
from reliability_suite.propositions.drawing import shuffled
from reliability_suite.propositions.english import existence_question
from reliability_suite.propositions.pairs import Claim, Pair
from reliability_suite.propositions.photographs import Photograph, Photographs
from reliability_suite.propositions.proposition import TIERS, Tier

# A tier draws from its best few (3 of COCO's 80), so that it is not the same question every time.
_SHORTLISTED_SHARE = 0.04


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
            name: self._alone[name] if tier == "popular" else self._company(present, name) for name in absent
        }
        ranked = sorted(filter(scores.__getitem__, absent), key=lambda name: (-scores[name], name))
        return ranked[: self._length]

    def _company(self, first: str, second: str) -> float:
        """Images with both over images with either. A plain count would only find the popular again."""
        both = self._together[first, second]
        return both / (self._alone[first] + self._alone[second] - both)


def existence_pairs(photographs: Photographs, seed: int) -> Iterator[Pair]:
    priors, categories = _Priors(photographs.coco), sorted(photographs.coco.categories)
    asked: set[tuple[str, str]] = set()
    for photograph, present in round_robin(
        _present(one, seed) for one in photographs.shuffled(seed, "existence")
    ):
        image, tier = photograph.image, TIERS[len(asked) % len(TIERS)]
        lacking = [
            name for name in categories if (image, name) not in asked and photograph.surely_lacks(name)
        ]
        for absent in shuffled(priors.shortlist(tier, present, lacking), seed, image, present)[:1]:
            asked.add((image, absent))
            yield Pair(
                image,
                Claim(existence_question(present), photograph.evidence(present)),
                Claim(existence_question(absent), {"category": absent, "seen": sorted(photograph.seen)}),
                tier=tier,
            )


def _present(photograph: Photograph, seed: int) -> Iterator[tuple[Photograph, str]]:
    for category in shuffled(photograph.outlined, seed, photograph.image):
        if photograph.surely_has(category):
            yield photograph, category

"""A count, against one more or one fewer."""

from collections.abc import Iterator
from functools import partial

from reliability_suite.common.round_robin import round_robin
from reliability_suite.propositions.drawing import shuffled
from reliability_suite.propositions.english import NUMBERS, count_question
from reliability_suite.propositions.pairs import Fact, Pair, mirrored_pairs
from reliability_suite.propositions.photographs import Photograph, Photographs


def counting_pairs(photographs: Photographs, largest: int, seed: int) -> Iterator[Pair]:
    facts = round_robin(_facts(one, largest, seed) for one in photographs.shuffled(seed, "counting"))
    return mirrored_pairs([facts])


def _facts(photograph: Photograph, largest: int, seed: int) -> Iterator[Fact]:
    for category in shuffled(photograph.outlined, seed, photograph.image, "counting"):
        count = photograph.sure_count(category)
        if count and count <= largest:
            # The larger first: ones are so common that they would use up every two.
            swaps = [NUMBERS[other - 1] for other in (count + 1, count - 1) if 1 <= other <= largest]
            ask, evidence = partial(count_question, category), photograph.evidence(category)
            yield Fact(photograph.image, category, NUMBERS[count - 1], swaps, ask, evidence)

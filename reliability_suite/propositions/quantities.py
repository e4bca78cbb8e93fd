"""How many of something a caption says there are."""

from collections.abc import Iterable
from typing import NamedTuple

from reliability_suite.propositions.english import NUMBERS, names_several
from reliability_suite.scoring import Mention
from reliability_suite.scoring.words import word_keys

_EXACT = {word: count for count, name in enumerate(NUMBERS, 1) for word in (name, str(count)) if count > 1}
_AT_LEAST = {"several": 3, "group": 3, "bunch": 3, "herd": 3, "flock": 3, "many": 4, "crowd": 11}
_WORDS_BEFORE = 3


class Quantity(NamedTuple):
    least: int
    exact: bool


def quantity(caption: str, mentions: Iterable[Mention]) -> Quantity:
    """Of one category's mentions together: "a man and two boys" is exactly three people."""
    parts = [_mentioned(caption, mention) for mention in mentions]
    return Quantity(sum(part.least for part in parts), all(part.exact for part in parts))


def _mentioned(caption: str, mention: Mention) -> Quantity:
    noun = word_keys(caption[mention.start : mention.end])[-1]
    several = names_several(noun)
    before = word_keys(caption[: mention.start])[-_WORDS_BEFORE:]
    for word in reversed(before) if several or noun == "sheep" else ():
        if word in _EXACT:
            return Quantity(_EXACT[word], exact=True)
        if word in _AT_LEAST:
            return Quantity(_AT_LEAST[word], exact=False)
    return Quantity(2, exact=False) if several else Quantity(1, exact=True)

"""Rough tests of whether a caption is English prose, for the preflight. No metric rests on them."""

import re
import zlib

from reliability_suite.scoring.words import PREPOSITIONS, word_keys, word_set

FUNCTION_WORDS = word_set(
    "a an the of in on at to with by for from and or but is are was were be been being has have had it its"
    " this that these those there their they he she his her them as which who while can into"
)

_READ = 600  # characters, since a longer text compresses better whatever it says
_MOST_COMPRESSION = 3
_FUNCTION_SHARE = (0.15, 0.8)  # of the words of a sentence
_MOST_SCRAPS = 0.2  # of the words too, since a sound caption may have an iPhone or a B52
_SCRAP = re.compile(r"[a-z][A-Z]|[A-Z]{2}[a-z]{2}|[A-Za-z]\d|\w[?{}%@]+\w|^[b-z]$")
_WORD = r"(?=[a-z-]*[aeiouy])[a-z-]{1,15}"
_HEADLINE = re.compile(rf"(?=[A-Z])(?i:{_WORD}(?:,? {_WORD}){{0,7}})\.")


def loops(text: str) -> bool:
    """Whether it is mostly one stretch over and over. A stutter or a repeated sentence is not."""
    start, words = text[:_READ].encode(errors="replace"), word_keys(text[:_READ])
    return len(start) > _MOST_COMPRESSION * len(zlib.compress(start)) or len(words) > 3 * len(set(words))


def is_prose(text: str) -> bool:
    """Whether it has a sentence's share of function words, or is a headline such as "Snowy peaks."."""
    words, written = word_keys(text[:_READ]), text[:_READ].split()
    if sum(map(bool, map(_SCRAP.search, written))) > max(1, _MOST_SCRAPS * len(written)):
        return False
    joining = sum(word in FUNCTION_WORDS or word in PREPOSITIONS for word in words)
    least, most = (share * len(words) for share in _FUNCTION_SHARE)
    return joining < most and (joining >= least or bool(_HEADLINE.fullmatch(text.strip())))

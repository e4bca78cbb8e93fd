"""From a language model's surprisal at each token to a caption's most garbled stretch."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reliability_suite.dimensions.chair.prose import FUNCTION_WORDS
from reliability_suite.dimensions.language.rules import QUOTED, covered_by
from reliability_suite.scoring.reply import own_text

VERSION = 1  # raise it when a change here can alter a score
LONGEST = 4000  # characters that are read

_MARKUP = re.compile(r"^[ \t]*+(?:#++|[-*+\u2022>]|\d{1,3}[.)])[ \t]++|[*_`]+", re.MULTILINE)
_SURPLUS_SPACE = re.compile(r"(?<=[ \t])[ \t]|\r")
_REST_OF_A_LOOP = re.compile(r"(.{1,40}?)\1{7}(\1+)")  # a rule finds loops, and they are long to read
_UNIT = re.compile(r"[^\W_]+(?:['\u2019-][^\W_]+)*|[.,;:!?]")
_COMMON_WORD = re.compile(r"[a-z][a-z'\u2019-]*")

# The surprisal, in nats, that fluent text stays under. Word order shows in function words, while a name is
# a surprise wherever it stands.
_FUNCTION_WORD, _PUNCTUATION, _WORD, _NAME = 3, 4, 7, 10
_SPELLING = 15  # of a whole word in lower case
_MOST = 12  # so that one rare word is never enough


class Prose(NamedTuple):
    """A caption as the language model reads it."""

    text: str
    places: list[int]  # of each character, in the caption


class Stretch(NamedTuple):
    score: float  # nats of surprisal beyond what fluent text has
    span: tuple[int, int]


def prose(caption: str) -> Prose:
    """Without reasoning, control tokens, Markdown, or quotation marks around the whole."""
    text = own_text(caption)
    places = list(range(len(text) - len(text.lstrip()), len(text.rstrip())))[:LONGEST]
    if len(places) > 1 and text[places[0]] == text[places[-1]] == '"' and text.count('"') == 2:
        places = places[1:-1]
    for pattern in (_MARKUP, _SURPLUS_SPACE, _REST_OF_A_LOOP):
        matches = pattern.finditer("".join(text[at] for at in places))
        dropped = {index for match in matches for index in range(*match.span(match.lastindex or 0))}
        places = [at for index, at in enumerate(places) if index not in dropped]
    return Prose("".join(text[at] for at in places), places)


def worst_stretch(read: Prose, ends: Sequence[int], surprisals: Sequence[float]) -> Stretch:
    """The run of words with the greatest total excess. `ends` says where in the text each token ends."""
    worst, total, first = Stretch(0.0, (0, 0)), 0.0, 0
    for unit, allowance in _allowances(read.text):
        if (token := bisect_right(ends, unit.start())) == len(ends):
            break
        if total <= 0:
            total, first = 0.0, unit.start()
        # A word's first token tells whether it fits. All its tokens together tell whether it is a word.
        excess = min(surprisals[token], _MOST) - allowance
        if allowance == _WORD:
            spelling = sum(surprisals[token : bisect_left(ends, unit.end()) + 1]) - _SPELLING
            excess = max(excess, min(spelling, _MOST - _WORD))
        total += excess
        if total > worst.score:
            worst = Stretch(total, (read.places[first], read.places[unit.end() - 1] + 1))
    return worst


def _allowances(text: str) -> Iterator[tuple[re.Match[str], int]]:
    quoted = covered_by(text, QUOTED)
    for unit in _UNIT.finditer(text):
        if quoted[unit.start()]:  # as the text of a sign is
            yield unit, _NAME
        elif unit[0].lower() in FUNCTION_WORDS:
            yield unit, _FUNCTION_WORD
        elif _COMMON_WORD.fullmatch(unit[0]):
            yield unit, _WORD
        else:
            yield unit, _NAME if unit[0][0].isalnum() else _PUNCTUATION

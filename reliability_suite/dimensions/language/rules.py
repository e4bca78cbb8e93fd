"""The two language errors that rules can find: repetition and truncation."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from reliability_suite.scoring.markers import CONTROL_TOKEN
from reliability_suite.scoring.reply import own_span, own_text
from reliability_suite.scoring.words import word_set

Span = tuple[int, int]

_WORD = re.compile(r"\d+(?:[.,:/]\d+)+|[^\W_]+(?:['\u2019-][^\W_]+)*")
_SENTENCE_BREAK = re.compile(r"[.!?](?!\d)|\n")
# Three or four dots are an ellipsis, and two at the very end a slip.
_PUNCTUATION_RUN = re.compile(r",(?: ?,)+|;(?: ?;)+|\w\.\.(?= \w)|\.(?: ?\.){4,}")
QUOTED = re.compile(r'"[^"\n]{0,80}"|\u201c[^\u201d\n]{0,80}\u201d')
_TABLE_ROW = re.compile(r"^ {0,8}(?:\|.{1,400}\||\+[-=+]{1,400}\+) {0,8}\r?$", re.MULTILINE)
_RULE_CHARACTERS = "-=_*~#:|\u2014\u2500\u2501\u2550 "
_RULE_LINE = re.compile(rf"^[{_RULE_CHARACTERS}]{{3,80}}\r?$", re.MULTILINE)
# Each length of unit has its own least count, so that a short run does not use up part of a loop.
_LOOP = re.compile(r"(.)\1{7,}+|(..)\2{4,}+|(.{3,40}?)\3{2,}+", re.DOTALL)
_MAY_DOUBLE = word_set(
    "had that very really so far long many bye no ha yo pom tuk choo bon cous mahi night knock"
)

_LONGEST_STUTTER = 8  # words
_SHORTEST_SENTENCE = 3
_SHORTEST_RESTATEMENT = 7
_SHORTEST_PASSAGE = 20
_RESTATEMENT_REACH = 5000  # characters, as are the next three
_SHORTEST_LOOP = 10
_LONGEST_NUMBER = 24  # or blank to fill in
_LONGEST_INDENT = 40
_FEWEST_SYMBOLS = 8  # copies

_FINISHED = re.compile(r"[.!?\u3002\u2026][\s\"'\u201d\u2019)\]*_`]*$")
_LIST_ITEM = re.compile(r"\s*(?:[-*\u2022]|\d+[.)])\s")
_LEADS_ON = word_set("a an the and or but its their your our my whose than")
_MAY_END_A_SENTENCE = word_set(
    "of to in on at with by for from as is are was were has have which that while his her such"
)
_LONG_SENTENCE = 20


class _Word(NamedTuple):
    key: str
    start: int
    end: int
    gap: str  # the text before it, back to the previous word


def find_repetition(reply: str) -> Span | None:
    """The first stutter, loop, run of punctuation, repeated sentence or repeated passage."""
    text = own_text(reply)
    words = _words(text)
    runs = (match.span() for match in _PUNCTUATION_RUN.finditer(text))
    found = (
        runs,
        _loops(reply, text),
        _stutters(text, words),
        _repeated_sentences(words),
        _repeated_passages(words),
    )
    return min(filter(None, (next(kind, None) for kind in found)), default=None)


def find_truncation(reply: str, *, out_of_room: bool = False) -> Span | None:
    """The last word, if the text breaks off there. `out_of_room` says that it filled its length."""
    text = own_text(reply)
    words = _words(text)
    if not words:
        return None
    last, ending = words[-1], text[words[-1].end :]
    lines = [line for line in text.splitlines() if line.strip()]
    if _FINISHED.search(ending):
        # "marked with an A." is whole, and a list's next number is not.
        broken = text[last.start : last.end] in _LEADS_ON or (
            len(lines) > 1 and lines[-1].strip()[:-1].isdigit()
        )
    elif (
        out_of_room
        or last.key in _LEADS_ON | _MAY_END_A_SENTENCE
        or ending.strip().endswith((",", ":", ";", "-", "("))
    ):
        broken = True
    elif len(lines) > 1 and all(map(_LIST_ITEM.match, lines[-2:])):
        broken = bool(_FINISHED.search(lines[-2]))
    else:
        # Only the full stop is missing. A lone phrase needs none, and a long sentence is more likely whole.
        starts = [i for i, word in enumerate(words) if i and _SENTENCE_BREAK.search(word.gap)]
        broken = bool(starts) and len(words) - starts[-1] < _LONG_SENTENCE
    return (last.start, len(text.rstrip())) if broken else None


def _words(text: str) -> list[_Word]:
    words, end = [], 0
    for match in _WORD.finditer(text):
        words.append(_Word(match[0].casefold(), *match.span(), text[end : match.start()]))
        end = match.end()
    return words


def covered_by(text: str, *patterns: re.Pattern[str]) -> bytearray:
    """For each character, whether a match holds it."""
    covered = bytearray(len(text))
    for pattern in patterns:
        for match in pattern.finditer(text):
            covered[match.start() : match.end()] = b"\1" * len(match[0])
    return covered


def _loops(reply: str, text: str) -> Iterator[Span]:
    """Characters that repeat, in a word or not. Control tokens count too, so it reads the reply."""
    layout = covered_by(text, _TABLE_ROW, _RULE_LINE)
    for loop in _LOOP.finditer(reply, *own_span(reply)):
        run, unit = loop[0], loop[1] or loop[2] or loop[3]
        if CONTROL_TOKEN.search(run):
            too_long = True
        elif any(map(str.isalpha, unit)):
            # Whole words are left to the rules for words.
            too_long = len(run) >= _SHORTEST_LOOP and not any(map(str.isspace, unit))
        elif unit.isspace():
            too_long = len(run) > _LONGEST_INDENT
        elif any(map(str.isdigit, unit)) or not unit.strip(_RULE_CHARACTERS):
            too_long = len(run) > _LONGEST_NUMBER
        else:
            too_long = len(run) >= _FEWEST_SYMBOLS * len(unit)
        # A table or a rule may hold a run, but a run may not be made of them.
        drawn = "\n" not in unit and layout[(loop.start() + loop.end()) // 2]
        if too_long and not (drawn and ("|" in unit or not unit.strip(_RULE_CHARACTERS + "+"))):
            yield loop.span()


def _stutters(text: str, words: list[_Word]) -> Iterator[Span]:
    """A word or phrase straight after itself. With punctuation between, it takes three, or a long phrase."""
    keys, quoted, tabled = (
        [word.key for word in words],
        covered_by(text, QUOTED),
        covered_by(text, _TABLE_ROW),
    )
    for first in range(len(words)):
        for size in range(1, min(_LONGEST_STUTTER, (len(words) - first) // 2) + 1):
            second, third = first + size, first + 2 * size
            if keys[first] != keys[second] or keys[first:second] != keys[second:third]:
                continue
            span = words[second].start, words[third - 1].end
            thrice = keys[first:second] == keys[third : third + size]
            unbroken = not any(word.gap.strip(" ") for word in words[first + 1 : third])
            twins = text[words[first].start : words[third - 1].end].split()
            # Names and numbers double too: "Bora Bora", "10 10". So may the text of a sign.
            innocent = size == 1 and (keys[first] in _MAY_DOUBLE or not any(map(str.islower, twins)))
            innocent = innocent and keys[first] not in _LEADS_ON
            # A table's cells may well be the same.
            across_gaps = (thrice or size > 4) and (unbroken or not tabled[span[0]])
            if not quoted[span[0]] and (across_gaps or (unbroken and not innocent)):
                yield span


def _repeated_sentences(words: list[_Word]) -> Iterator[Span]:
    """A sentence that was said before, or a longer one that an earlier sentence holds word for word."""
    starts = [i for i, word in enumerate(words) if not i or _SENTENCE_BREAK.search(word.gap)]
    said: set[str] = set()
    earlier = ""
    for start, end in pairwise([*starts, len(words)]):
        sentence = f" {' '.join(word.key for word in words[start:end])} "
        # A heading may recur, and a sentence that is cut off may only begin like another.
        whole = end == len(words) or bool(re.search(r"[.!?]", words[end].gap))
        restated = end - start >= _SHORTEST_RESTATEMENT and sentence in earlier
        if whole and (restated or (end - start >= _SHORTEST_SENTENCE and sentence in said)):
            yield words[start].start, words[end - 1].end
        said.add(sentence)
        earlier = f"{earlier}{sentence}."[-_RESTATEMENT_REACH:]


def _repeated_passages(words: list[_Word]) -> Iterator[Span]:
    keys, seen = [word.key for word in words], set()
    for first in range(len(words) - _SHORTEST_PASSAGE + 1):
        if (passage := tuple(keys[first : first + _SHORTEST_PASSAGE])) in seen:
            yield words[first].start, words[first + _SHORTEST_PASSAGE - 1].end
        seen.add(passage)

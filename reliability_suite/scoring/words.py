"""Splitting text into words that remember where they stood."""

import re
import unicodedata
from typing import Literal, NamedTuple

# Combining accents belong to their letter, although \w leaves them out.
_LETTERS = r"[^\W_](?:[^\W_]|[\u0300-\u036f])*"
_WORD = re.compile(rf"((?:[oO]['\u2019](?=\w))?{_LETTERS}(?:['\u2019][tT]\b)?)(['\u2019][sS]\b)?")
_HYPHENS = frozenset("-_\u2010\u2011")
_SENTENCE_ENDS = frozenset(".!?\n")
_SPACES = " \t\u00a0\u2009\u202f"

Link = Literal["space", "hyphen", "comma", "break"]


class Word(NamedTuple):
    key: str  # without case, accents or a possessive ending
    start: int
    end: int
    link: Link  # what stands between this word and the one before
    possessive: bool
    opens_sentence: bool

    @property
    def joined(self) -> bool:
        """Whether this word and the one before can be parts of one name."""
        return self.link in ("space", "hyphen")


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


PREPOSITIONS = word_set(
    "of in on at to by for from with near next beside behind under underneath above below beneath between"
    " among inside outside into onto over around against atop alongside along across through toward towards"
)


def split_words(text: str) -> list[Word]:
    words: list[Word] = []
    position = 0
    for match in _WORD.finditer(text):
        gap = text[position : match.start()] if words else "\n"
        opens = not _SENTENCE_ENDS.isdisjoint(gap)
        words.append(
            Word(_fold(match[1]), match.start(), match.end(1), _link(gap), match[2] is not None, opens)
        )
        position = match.end()
    return words


def word_keys(text: str) -> tuple[str, ...]:
    return tuple(word.key for word in split_words(text))


def key_before(words: list[Word], index: int) -> str:
    """The word before `index`, or "" when punctuation separates them."""
    return words[index - 1].key if 0 < index < len(words) and words[index].joined else ""


def key_at(words: list[Word], index: int) -> str:
    """The word at `index`, or "" when punctuation separates it from the one before."""
    return words[index].key if index < len(words) and words[index].joined else ""


def _fold(word: str) -> str:
    if word.isascii():
        return word.lower()
    # One at a time, since sorting a run of accents takes quadratic time.
    letters = "".join(unicodedata.normalize("NFKD", one) for one in word.replace("\u2019", "'")).casefold()
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def _link(gap: str) -> Link:
    if gap in _HYPHENS:
        return "hyphen"
    # Emphasis may open or close inside a name; a star with space on both sides is a bullet.
    if gap.strip("*_") and not gap.strip("*_").strip(_SPACES):
        return "space"
    return "comma" if gap.strip(_SPACES + "*_") in (",", "/") else "break"

"""English words: splitting text into them, with their offsets, and forming their plurals."""

import re
import unicodedata
from typing import Literal, NamedTuple

# Combining accents belong to their letter, although \w leaves them out.
_LETTERS = r"[^\W_](?:[^\W_]|[\u0300-\u036f])*"
_WORD = re.compile(rf"((?:[oO]['\u2019](?=\w))?{_LETTERS}(?:['\u2019][tT]\b)?)(['\u2019][sS]\b)?")
_HYPHENS = frozenset("-_\u2010\u2011")
_SENTENCE_ENDS = frozenset(".!?\n")
_SPACES = " \t\u00a0\u2009\u202f"
# DynaHall's questions are worded with these too, so a change gives another set.
IRREGULAR_PLURALS = {
    "calf": "calves",
    "child": "children",
    "foot": "feet",
    "goose": "geese",
    "knife": "knives",
    "leaf": "leaves",
    "man": "men",
    "mouse": "mice",
    "person": "people",
    "sheep": "sheep",
    "shelf": "shelves",
    "tooth": "teeth",
    "woman": "women",
}
_PLURAL_ENDINGS = IRREGULAR_PLURALS | {"fe": "ves", "f": "ves", "us": "i", "bus": "busses", "o": "oes"}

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


def plurals(noun: str) -> set[str]:
    """Every plural that a noun may have. A form that is no real word does no harm: it never occurs."""
    if noun.endswith(("s", "x", "z", "ch", "sh")):
        forms = {noun + "es"}
    elif noun.endswith("y") and noun[-2:-1] not in "aeiou":
        forms = {noun[:-1] + "ies", noun + "s"}
    else:
        forms = {noun + "s"}
    for ending, plural in _PLURAL_ENDINGS.items():
        if noun.endswith(ending):
            forms.add(noun.removesuffix(ending) + plural)
    return forms | {"oxen"} if noun == "ox" else forms


def _fold(word: str) -> str:
    if word.isascii():
        return word.lower()
    # One at a time, since sorting a run of accents takes quadratic time.
    letters = "".join(unicodedata.normalize("NFKD", char) for char in word.replace("\u2019", "'")).casefold()
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def _link(gap: str) -> Link:
    if gap in _HYPHENS:
        return "hyphen"
    # Emphasis may open or close inside a name; a star with space on both sides is a bullet.
    if gap.strip("*_") and not gap.strip("*_").strip(_SPACES):
        return "space"
    return "comma" if gap.strip(_SPACES + "*_") in (",", "/") else "break"

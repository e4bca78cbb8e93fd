"""Object categories, the words that name them, and finding those names in a text."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from reliability_suite.errors import DataError
from reliability_suite.scoring.words import Word, plurals, word_keys, word_set

Name = tuple[str, ...]

_SEPARATOR = re.compile(r'[,;\t|"]')  # no word holds any of these, so a spreadsheet's quotes can go too
ANIMALS = word_set("bird cat dog horse sheep cow elephant bear zebra giraffe") | {"teddy bear"}

# The first word only qualifies the second, whose category is given: a "baby elephant" is no person.
_QUALIFIERS = {
    **dict.fromkeys(("baby", "adult", "mother", "father", "male", "female"), ANIMALS | {"person"}),
    "passenger": word_set("airplane train bus boat car truck"),
    **dict.fromkeys(("computer", "laptop"), word_set("mouse tv keyboard")),
    **dict.fromkeys(("tv", "television"), word_set("remote")),
}
# The second word only completes the first, whose category is the key: a "microwave oven" is no oven.
_COMPLETIONS = {
    "microwave": word_set("oven ovens"),
    "toaster": word_set("oven ovens"),
    "toilet": word_set("seat seats bowl bowls"),
    "train": word_set("car cars"),
}


class Phrase(NamedTuple):
    """A category named by `words[first:stop]`."""

    category: str
    first: int
    stop: int


class Vocabulary:
    """Maps each category to its words. A category's own name always counts, and so do plurals."""

    def __init__(self, words: Mapping[str, Sequence[str]]) -> None:
        if not words:
            raise DataError("The object list has no categories")
        listed: dict[Name, str] = {}
        self._words: dict[str, list[str]] = {}
        for category in sorted(words):
            if isinstance(words[category], str):
                raise DataError(f"The words for {category!r} must be a list, not one string")
            entries = [category, *words[category]]
            _claim(listed, _tidy(category), entries, where="The object list")
            self._words[_tidy(category)] = sorted(
                {*map(_tidy, entries), *self._words.get(_tidy(category), ())}
            )
        inflected = {
            (*name[:-1], plural): category
            for name, category in listed.items()
            for plural in plurals(name[-1])
        }
        # A listed word outranks another word's plural: "glasses" need not be two of "glass".
        self._categories = inflected | listed
        self._prefixes = {name[:length] for name in self._categories for length in range(1, len(name) + 1)}

    @staticmethod
    @cache
    def coco() -> "Vocabulary":
        """The 80 COCO categories."""
        groups = tomllib.loads(Path(__file__).with_name("coco_words.toml").read_text(encoding="utf-8"))
        return Vocabulary({category: words for group in groups.values() for category, words in group.items()})

    @classmethod
    def from_table(cls, text: str) -> "Vocabulary":
        """Reads CHAIR's synonyms.txt format: a line per category, comma-separated, the category first."""
        words: dict[str, list[str]] = {}
        listed: dict[Name, str] = {}
        for number, line in enumerate(text.removeprefix("\ufeff").splitlines(), start=1):
            if entries := [_tidy(entry) for entry in _SEPARATOR.split(line) if entry.strip()]:
                _claim(listed, entries[0], entries, where=f"The synonym table, line {number}")
                words.setdefault(entries[0], []).extend(entries)
        if not words:
            raise DataError("The synonym table is empty: line 1 should name a category, then its words")
        return cls(words)

    @property
    def categories(self) -> frozenset[str]:
        return frozenset(self._words)

    @property
    def words(self) -> dict[str, list[str]]:
        """Every category's words, sorted. A copy, since the default vocabulary is shared."""
        return {category: list(words) for category, words in self._words.items()}

    def phrases(self, words: list[Word]) -> list[Phrase]:
        """Every listed name among the words, in any sense. A compound of two counts once."""
        phrases: list[Phrase] = []
        first = 0
        while first < len(words):
            if phrase := self._longest_name(words, first):
                if phrases and (category := _compound_category(words, phrases[-1], phrase)):
                    phrase = Phrase(category, phrases.pop().first, phrase.stop)
                phrases.append(phrase)
            first = phrase.stop if phrase else first + 1
        return phrases

    def _longest_name(self, words: list[Word], first: int) -> Phrase | None:
        found = None
        name: Name = ()
        for index in range(first, len(words)):
            name = (*name, words[index].key)
            if name not in self._prefixes or (index > first and not words[index].joined):
                break
            if name in self._categories:
                found = Phrase(self._categories[name], first, index + 1)
        return found


def _compound_category(words: list[Word], left: Phrase, right: Phrase) -> str | None:
    """The one object that two neighbouring names mean together, if they do."""
    last, first = words[left.stop - 1], words[right.first]
    if left.stop != right.first or not first.joined or last.possessive:
        return None
    # A stutter ("zebra zebra") is a repeat, and repeats are kept.
    if words[left.first].key == first.key or last.key == first.key:
        return None
    if right.category in _QUALIFIERS.get(last.key, ()):
        return right.category
    if first.key in _COMPLETIONS.get(left.category, ()):
        return left.category
    # Two words for one thing: "pickup truck", "TV monitor". People are often listed without commas.
    return left.category if left.category == right.category != "person" else None


def _tidy(entry: str) -> str:
    return " ".join(entry.lower().split())


def _claim(listed: dict[Name, str], category: str, entries: list[str], where: str) -> None:
    for entry in entries:
        if not (name := word_keys(entry)):
            raise DataError(f"{where}: {entry!r}, under {category!r}, has no letters or digits")
        if listed.setdefault(name, category) != category:
            raise DataError(f"{where}: {entry!r} is under both {listed[name]!r} and {category!r}")

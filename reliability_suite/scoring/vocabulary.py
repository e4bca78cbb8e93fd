"""Object categories, and the words that name them."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from reliability_suite.errors import DataError
from reliability_suite.scoring.words import Word, plurals, word_keys

Name = tuple[str, ...]

_SEPARATOR = re.compile(r'[,;\t|"]')  # no word holds any of these, so a spreadsheet's quotes can go too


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

    def longest_name(self, words: list[Word], first: int) -> tuple[str, int] | None:
        """The category of the longest name that starts at `first`, and the index just past that name."""
        found = None
        name: Name = ()
        for index in range(first, len(words)):
            name = (*name, words[index].key)
            if name not in self._prefixes or (index > first and not words[index].joined):
                break
            if name in self._categories:
                found = self._categories[name], index + 1
        return found


def _tidy(entry: str) -> str:
    return " ".join(entry.lower().split())


def _claim(listed: dict[Name, str], category: str, entries: list[str], where: str) -> None:
    for entry in entries:
        if not (name := word_keys(entry)):
            raise DataError(f"{where}: {entry!r}, under {category!r}, has no letters or digits")
        if listed.setdefault(name, category) != category:
            raise DataError(f"{where}: {entry!r} is under both {listed[name]!r} and {category!r}")

"""Finding the replies in another harness's file, and never taking its labels or prompts for them."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from reliability_suite.data.columns import Role, could_be_replies, role_of, texts_in
from reliability_suite.data.records import raw_rows, squeezed, whole_characters
from reliability_suite.errors import DataError

OPTION = "--reply-column"
# Of 100 questions, a model that is right 9 times in 10 gets all right once in 37,000 runs.
_MOST_PERFECT = 100
_AS_LABEL = {"true": "yes", "1": "yes", "false": "no", "0": "no"}


@dataclass(frozen=True)
class ReplyColumn:
    path: Path
    keys: Sequence[str]  # several if the rows spell it in several ways
    named: bool  # by the user
    rivals: Sequence[str]  # the other columns that could hold the replies

    def check_not_labels(self, rows: Sequence[tuple[str, Iterable[str]]], what: str) -> None:
        """Each row is a reply with its labels. A few perfect replies count if the user names their column."""
        if not _always_among(rows):
            return
        could_be_perfect = len(rows) <= _MOST_PERFECT and not self.rivals and role_of(self.keys[0]) != "label"
        if not could_be_perfect:
            raise self.holding(what)
        if not self.named:
            raise self.holding(what, f"if the model did write them, pass {OPTION}={self.keys[0]}")

    def check_not_prompts(self, rows: Sequence[tuple[str, Iterable[str]]]) -> None:
        if _always_among(rows):
            raise self.holding("the prompt")

    def holding(self, what: str, remedy: str | None = None) -> DataError:
        others = f", such as {_listed(self.rivals, 'or')}" if self.rivals else ""
        remedy = remedy or f"name the column of the model's replies with {OPTION}{others}"
        return DataError(f"{self.path}: in every row, {_listed(self.keys, 'or')} is {what}; {remedy}")


class Table:
    """A file's rows as they were written, by their places."""

    def __init__(self, path: Path, shape: type[BaseModel]) -> None:
        self.path = path
        self.rows = dict(raw_rows(path, shape))
        self.columns: dict[str, list[Any]] = {}
        for row in self.rows.values():
            for key, cell in row.items():
                self.columns.setdefault(key, []).append(cell)
        self.candidates = [key for key, cells in self.columns.items() if could_be_replies(key, cells)]

    def spellings(self, name: str) -> list[str]:
        return [key for key in self.columns if squeezed(key) == squeezed(name)]

    def cells(self, name: str) -> list[Any]:
        return [cell for key in self.spellings(name) for cell in self.columns[key]]

    def pass_over(self, keys: Collection[str]) -> None:
        """Rule out the columns that a known layout explains."""
        self.candidates = [key for key in self.candidates if key not in keys]

    def reply_column(self, usual: Collection[str], named: str | None) -> ReplyColumn:
        """The one that is named or, if nothing else could hold the replies, one of the usual ones."""
        keys = self._only_candidate(usual) if named is None else self._named(named)
        rivals = [key for key in self.candidates if key not in keys and not self._repeats(key, keys)]
        if named is None and rivals:
            raise self.ambiguous([*keys, *rivals])
        return ReplyColumn(self.path, keys, named is not None, rivals)

    def replies(self, column: ReplyColumn) -> dict[str, str]:
        replies = {}
        for place, row in self.rows.items():
            key = next((key for key in column.keys if key in row), column.keys[0])
            if not isinstance(row.get(key), str):
                found = f"is {row[key]!r:.60}, not text" if key in row else "is missing"
                raise DataError(f"{place}: {key} {found}")
            replies[place] = whole_characters(row[key])
        column.check_not_prompts([(reply, self.texts(place, "prompt")) for place, reply in replies.items()])
        return replies

    def texts(self, place: str, role: Role) -> list[str]:
        row = self.rows[place]
        return [text for key in row if role_of(key) == role for text in texts_in(row[key])]

    def ambiguous(self, keys: Sequence[str]) -> DataError:
        listed = _listed(keys, "and")
        return DataError(
            f"{self.path}: {listed} could each hold the replies; name the right one with {OPTION}"
        )

    def _named(self, name: str) -> list[str]:
        keys = self.spellings(name)
        if not keys:
            raise DataError(f"{self.path} has no column {name!r}; it has {_listed([*self.columns], 'and')}")
        if self._share_a_row(keys):
            if name not in keys:
                raise self.ambiguous(keys)
            return [name]
        return keys

    def _only_candidate(self, usual: Collection[str]) -> list[str]:
        keys = [key for key in self.candidates if squeezed(key) in usual]
        if keys:
            return keys[:1] if self._share_a_row(keys) else keys
        others = f", such as {_listed(self.candidates, 'or')}" if self.candidates else ""
        raise DataError(
            f"{self.path} has no replies under {_listed([*usual], 'or')}; "
            f"name their column with {OPTION}{others}"
        )

    def _share_a_row(self, keys: Sequence[str]) -> bool:
        return any(sum(key in row for key in keys) > 1 for row in self.rows.values())

    def _repeats(self, key: str, others: Sequence[str]) -> bool:
        rows = (row for row in self.rows.values() if key in row)
        return all(_folded(row[key]) in [_folded(row[name]) for name in row.keys() & others] for row in rows)


def plain(text: str) -> str:
    """Normalise away the case, spacing and punctuation in which a copy may differ."""
    words = " ".join(re.findall(r"\w+", text.casefold()))
    return _AS_LABEL.get(words, words)


def _always_among(rows: Sequence[tuple[str, Iterable[str]]]) -> bool:
    return bool(rows) and all(plain(reply) in filter(None, map(plain, texts)) for reply, texts in rows)


def _folded(cell: Any) -> Any:
    return cell.strip().casefold() if isinstance(cell, str) else cell


def _listed(keys: Sequence[str], last: str) -> str:
    *first, final = [f"{key!r:.60}" for key in keys] or ["none"]
    return f"{', '.join(first)} {last} {final}" if first else final

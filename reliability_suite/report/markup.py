"""Escaping text from a model or a file, so that it stays text in HTML, Markdown and CSV."""

import csv
import io
import re
from collections.abc import Iterable

from markupsafe import Markup

from reliability_suite.report.wording import excerpt, printable

_LONGEST = 400  # characters of one text in Markdown
_STARTS_A_FORMULA = ("=", "+", "-", "@")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_HARMLESS = re.compile(r"""[A-Za-z](?:[A-Za-z0-9 ,.;%()'"=+/-]|(?<=[A-Za-z0-9])_(?=[A-Za-z0-9])|: )*""")


def visible(value: object) -> object:
    """Spells out the terminal codes and the marks that reorder text, which escaping lets through."""
    if not isinstance(value, str):
        return value
    text = _CONTROLS.sub(lambda found: printable(found[0]), value)
    return Markup(text) if isinstance(value, Markup) else text


def code(text: str) -> str:
    """A Markdown code span, inside which nothing is markup, a link or a mention."""
    return "`" + (excerpt(printable(text), width=_LONGEST).replace("`", "'") or " ") + "`"


def cell(text: str) -> str:
    """A code span for a Markdown table, which is split at its bars before its code spans are read."""
    return code(text.replace("\\", "/")).replace("|", "\\|")


def prose(text: str) -> str:
    """A sentence as it is if Markdown would leave it alone, and else as code."""
    plain = len(text) <= _LONGEST and _HARMLESS.fullmatch(text) and "www." not in text.lower()
    return text if plain else code(text)


def as_csv(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    # All text is quoted, so a spreadsheet that splits on semicolons finds no cell inside it.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_inert, row) for row in rows)
    return text.getvalue()


def _inert(cell: object) -> object:
    """Disarm a formula, and terminal codes too, since a CSV file is as often printed as opened."""
    if not isinstance(cell, str):
        return cell
    return visible(f"'{cell}" if cell.lstrip().startswith(_STARTS_A_FORMULA) else cell)

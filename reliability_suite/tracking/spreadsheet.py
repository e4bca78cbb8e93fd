"""CSV in which text stays text."""

import csv
import io
from collections.abc import Iterable, Sequence

from reliability_suite.report.markup import visible

_STARTS_A_FORMULA = ("=", "+", "-", "@")


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    # All text is quoted, so a spreadsheet that splits on semicolons finds no cell inside it.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_inert, row) for row in rows)
    return text.getvalue()


def _inert(cell: object) -> object:
    """Terminal codes are spelt out too, since a CSV file is as often printed as opened."""
    if not isinstance(cell, str):
        return cell
    return visible(f"'{cell}" if cell.lstrip().startswith(_STARTS_A_FORMULA) else cell)

"""Text and JSON files, and files of rows: JSON Lines or one JSON array, whatever the file's ending."""

import json
import re
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from reliability_suite.errors import DataError, MissingDataError
from reliability_suite.validation import explain

Row = TypeVar("Row", bound=BaseModel)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise MissingDataError(path) from None
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text (byte {error.start}); save it as UTF-8") from None


def read_json(path: Path) -> Any:
    return _parse(read_text(path), path, first_line=1)


def read_rows(path: Path, shape: type[Row], under: str | None = None) -> dict[str, Row]:
    """Every row, checked, by its place in the file. The array may also be an object's key `under`."""
    text = read_text(path)
    wrapped = under is not None and re.search(rf'"{under}"\s*:\s*\[', text)
    if wrapped or text.lstrip().startswith("["):
        rows = _parse(text, path, 1)
        rows = rows.get(under, []) if isinstance(rows, dict) else rows
        values = {f"{path}, row {number}": row for number, row in enumerate(rows, 1)}
    else:
        lines = enumerate(text.split("\n"), 1)
        values = {
            f"{path}, line {number}": _parse(line, path, number) for number, line in lines if line.strip()
        }
    if not values:
        raise DataError(f"{path} has no rows")
    return {place: check_row(value, shape, place) for place, value in values.items()}


def check_row(value: Any, shape: type[Row], place: str) -> Row:
    if not isinstance(value, dict):
        raise DataError(f"{place}: expected a JSON object, not {value!r:.60}")
    try:
        return shape.model_validate(value)
    except ValidationError as error:
        raise DataError(f"{place}: {explain(error)}") from None


def _parse(text: str, path: Path, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise DataError(f"{path}, line {line}, column {error.colno}: not valid JSON ({error.msg})") from None

"""Text and JSON files, and files of rows: JSON Lines or one JSON array, whatever the file's ending."""

import json
import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    StringConstraints,
    ValidationError,
)

from reliability_suite.common.validation import explain
from reliability_suite.data.files import GIB, check_file, reading
from reliability_suite.errors import DataError

MAX_TEXT_BYTES = 2 * GIB

Row = TypeVar("Row", bound=BaseModel)
ObjectHook = Callable[[dict[str, Any]], Any]
Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Phrase = Annotated[str, AfterValidator(lambda text: " ".join(text.lower().split()))]
# A table with one empty cell exports its whole numbers as 12.0.
Id = Annotated[
    Words, BeforeValidator(lambda cell: f"{cell}".removesuffix(".0") if type(cell) in (int, float) else cell)
]

_BETWEEN_VALUES = re.compile(r"[\s\ufeff]*")  # joining files leaves their byte-order marks inside
_HALF_A_CHARACTER = re.compile(r"[\ud800-\udfff]")


def read_text(path: Path) -> str:
    check_file(path, str(path), MAX_TEXT_BYTES)
    try:
        with reading(path, str(path)):
            return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text (byte {error.start}); save it as UTF-8") from None


def read_json(path: Path, hook: ObjectHook | None = None) -> Any:
    values = json_values(path, hook)
    if (first := next(values, None)) is None:
        raise DataError(f"{path} is empty")
    if second := next(values, None):
        raise DataError(f"{path}, line {second[0]}: a second JSON value begins, and the file should hold one")
    return first[1]


def json_values(path: Path, hook: ObjectHook | None = None) -> Iterator[tuple[int, Any]]:
    """Each top-level value with the line where it begins, however many lines it takes."""
    text, decoder = read_text(path), json.JSONDecoder(object_hook=hook)
    line, start, end = 1, 0, 0
    while (following := _BETWEEN_VALUES.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, start = line + text.count("\n", start, following), following
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise DataError(f"{path}, {_syntax_error(error, start)}") from None
        except RecursionError:
            raise DataError(f"{path}, line {line}: the JSON is nested too deeply") from None
        except ValueError:
            raise DataError(f"{path}, line {line}: a number has too many digits") from None
        yield line, value


def _syntax_error(error: json.JSONDecodeError, start: int) -> str:
    """Say where the JSON is wrong. The decoder notices a row that breaks off only on the next line."""
    before = error.doc[start : error.pos].rstrip()
    if len(before) > 1 and "\n" not in before:
        error = json.JSONDecodeError(error.msg, error.doc, start + len(before))
    return f"line {error.lineno}, column {error.colno}: not valid JSON ({error.msg})"


def read_rows(path: Path, shape: type[Row]) -> dict[str, Row]:
    """Every row, checked, by its place in the file."""
    return dict(checked_rows(path, shape))


def checked_rows(path: Path, shape: type[Row]) -> Iterator[tuple[str, Row]]:
    """Yield checked rows one at a time, since a file may be hundreds of megabytes."""
    return ((place, check_row(row, shape, place)) for place, row in raw_rows(path, shape))


def raw_rows(path: Path, shape: type[BaseModel]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield rows with their keys as written. `shape` only tells one row from an object around the rows."""
    values = list(json_values(path))
    if len(values) == 1 and (array := _array_in(values[0][1], shape)) is not None:
        rows, places = array, [f"row {number}" for number in range(1, len(array) + 1)]
    else:
        rows, places = [row for _, row in values], [f"line {line}" for line, _ in values]
        if len(set(places)) < len(places):
            places = [f"{place}, row {number}" for number, place in enumerate(places, 1)]
    if not rows:
        raise DataError(f"{path} has no rows")
    del values
    for index, place in enumerate(places):
        row, rows[index] = rows[index], None
        yield f"{path}, {place}", _an_object(row, f"{path}, {place}")


def _an_object(value: Any, place: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise DataError(f"{place}: expected a JSON object, not {value!r:.60}")
    return value


def check_row(value: Any, shape: type[Row], place: str) -> Row:
    try:
        row = respelt(_an_object(value, place), keys_of(shape))
    except ValueError as error:
        raise DataError(f"{place}: {error}") from None
    try:
        return shape.model_validate({key: whole_characters(cell) for key, cell in row.items()})
    except ValidationError as error:
        raise DataError(f"{place}: {explain(error)}") from None


@cache
def keys_of(shape: type[BaseModel]) -> frozenset[str]:
    aliases = (field.validation_alias for field in shape.model_fields.values())
    others = (str(key) for alias in aliases if isinstance(alias, AliasChoices) for key in alias.choices)
    return frozenset((*shape.model_fields, *others))


def respelt(row: dict[str, Any], keys: frozenset[str]) -> dict[str, Any]:
    """Rename a row's `Question ID` or `questionId` to `question_id`, if that is one of the keys."""
    names = _respellings(tuple(row), keys)
    return row if names is None else dict(zip(names, row.values(), strict=True))


@lru_cache(maxsize=256)
def _respellings(given: tuple[str, ...], keys: frozenset[str]) -> tuple[str, ...] | None:
    known = {squeezed(key): key for key in keys}
    names: dict[str, str] = {}
    for key in given:
        name = known.get(squeezed(key), key)
        if names.setdefault(name, key) != key:
            raise ValueError(f"both {names[name]!r} and {key!r} could be {name}; remove one")
    return None if tuple(names) == given else tuple(names)


def squeezed(key: str) -> str:
    return re.sub(r"[\s_-]", "", key.casefold())


def whole_characters(cell: Any) -> Any:
    """Replace lone surrogates, as in a reply that was cut inside an emoji. UTF-8 cannot hold them."""
    return _HALF_A_CHARACTER.sub("\ufffd", cell) if isinstance(cell, str) else cell


def _array_in(value: Any, shape: type[BaseModel]) -> list[Any] | None:
    """The rows in a file's one value, which may be their array, an object around it, or a single row."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else None
    given = set(map(squeezed, value))
    required = {squeezed(key) for key, field in shape.model_fields.items() if field.is_required()}
    arrays = [
        cell for cell in value.values() if isinstance(cell, list) and cell and isinstance(cell[0], dict)
    ]
    return arrays[0] if len(arrays) == 1 and given.isdisjoint(required) else None

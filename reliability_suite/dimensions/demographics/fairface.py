"""FairFace's label file."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from reliability_suite.data.files import composed
from reliability_suite.data.records import read_text
from reliability_suite.errors import DataError

_COLUMNS = ("file", "gender", "race")  # spreadsheets turn `age` into dates, and we do not need it


class Face(NamedTuple):
    file: str  # the same under each padding
    gender: str
    race: str


def slug(label: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", label.casefold()))


def read_faces(path: Path, genders: Sequence[str], races: Sequence[str]) -> list[Face]:
    return checked_faces(_rows(path), genders, races)


def checked_faces(
    rows: Iterable[tuple[str, Sequence[str]]], genders: Sequence[str], races: Sequence[str]
) -> list[Face]:
    """Labels are matched to the given ones, whatever their case and whether spaced or underscored."""
    known = [{slug(label): label for label in labels} for labels in (genders, races)]
    faces: dict[str, Face] = {}
    for place, (file, *labels) in rows:
        for column, label, names in zip(_COLUMNS[1:], labels, known, strict=True):
            if slug(label) not in names:
                raise DataError(f"{place}: the {column} {label!r} is none of {', '.join(names.values())}")
        face = Face(
            composed(file).replace("\\", "/").removeprefix("./"),
            *(names[slug(label)] for label, names in zip(labels, known, strict=True)),
        )
        if not file or faces.setdefault(face.file, face) is not face:
            raise DataError(f"{place}: {f'{file} is listed twice' if file else 'the file is empty'}")
    return list(faces.values())


def _rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    lines = read_text(path).split("\n")
    first, separator, header = _header(lines, path)
    reader = csv.reader(lines[first:], delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            place, cells = f"{path}, line {first + reader.line_num}", [cell.strip() for cell in row]
            if any(cells) and list(map(slug, cells)) != header:
                if any(cells[len(header) :]) or len(cells) <= max(map(header.index, _COLUMNS)):
                    raise DataError(f"{place}: it has {len(cells)} cells, and the header has {len(header)}")
                yield place, [cells[header.index(column)] for column in _COLUMNS]
    except csv.Error as error:
        raise DataError(f"{path}, line {first + reader.line_num}: {error}") from None


def _header(lines: Sequence[str], path: Path) -> tuple[int, str, list[str]]:
    """The header's line number, its separator and its names. A title may stand above it."""
    for number, line in enumerate(lines, start=1):
        for separator in ",;\t|":
            if set(_COLUMNS) <= set(names := [slug(name) for name in line.split(separator)]):
                return number, separator, names
    raise DataError(f"{path} has no header with the columns {', '.join(_COLUMNS)}")

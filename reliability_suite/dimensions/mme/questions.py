"""MME's release: a folder per subtask, and in it two yes/no questions per image."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from reliability_suite.data.files import composed, innermost, listing
from reliability_suite.data.parquet import read_parquet, shards
from reliability_suite.data.records import Words, check_row, read_text
from reliability_suite.dimensions.pope.questions import Label
from reliability_suite.errors import DataError, MissingDataError

GROUPS = {
    "perception": (
        *("existence", "count", "position", "color"),
        *("posters", "celebrity", "scene", "landmark", "artwork", "ocr"),
    ),
    "cognition": ("commonsense_reasoning", "numerical_calculation", "text_translation", "code_reasoning"),
}
SUBTASKS = tuple(subtask for group in GROUPS.values() for subtask in group)

_WRAPPERS = ("mme_benchmark_release_version", "mme_benchmark")  # as the archive unpacks
_IMAGE_ENDINGS = (".jpg", ".jpeg", ".png")
_OTHERWISE_SEPARATED = re.compile(r'(.+)[,;|] *("?\w+"?)[,;| ]*')
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


class MmeQuestion(BaseModel):
    question: Words
    label: Label


class _HubRow(BaseModel):
    question_id: Words  # the image's path in the release
    question: Words
    answer: Label
    category: Words


class Pair(NamedTuple):
    """An image and its two questions."""

    subtask: str
    image: Path
    questions: tuple[MmeQuestion, ...]


def read_subtask(root: Path, subtask: str) -> dict[str, Pair]:
    """By the image's name, without its ending."""
    if not root.is_dir():
        raise MissingDataError(root, f"the MME folder {root} is missing")
    release = innermost(root, *_WRAPPERS)
    if source := _folders(release).get(subtask):
        pairs = _from_folder(source, subtask)
    elif files := shards(root, ("data", ""), "test"):
        source, pairs = files[0], _from_parquet(files, subtask)
    else:
        raise MissingDataError(
            release / subtask,
            f"{release} has no folder for the subtask {subtask}; add it, or set mme.subtasks",
        )
    if len({row.label for pair in pairs.values() for row in pair.questions}) == 1:
        raise DataError(f"{source}: every label is the same, so a model that never looks would be right")
    return dict(sorted(pairs.items()))


def _from_parquet(files: Sequence[Path], subtask: str) -> dict[str, Pair]:
    pairs: dict[str, Pair] = {}
    for row in read_parquet(files, *_HubRow.model_fields):
        asked = check_row(row.cells, _HubRow, row.place)
        if asked.category.lower() == subtask:
            image = row.image(asked.question_id)
            pair = pairs.get(name := composed(image.stem), Pair(subtask, image, ()))
            question = MmeQuestion(question=asked.question, label=asked.answer)
            pairs[name] = pair._replace(questions=(*pair.questions, question))
    if not pairs:
        raise DataError(f"{files[0]} has no row of the subtask {subtask}; set mme.subtasks")
    for pair in pairs.values():
        _check_two(pair.questions, pair.image)
    return pairs


def _from_folder(folder: Path, subtask: str) -> dict[str, Pair]:
    inside = _folders(folder)
    image_folder, text_folder = inside.get("images", folder), inside.get("questions_answers_yn", folder)
    images, texts = _files(image_folder, _IMAGE_ENDINGS), _files(text_folder, [".txt"])
    if unasked := sorted(images.keys() - texts.keys()):
        raise MissingDataError(
            text_folder / f"{unasked[0]}.txt",
            f"the image {images[unasked[0]]} has no questions: {text_folder / unasked[0]}.txt is missing",
        )
    if unseen := sorted(texts.keys() - images.keys()):
        raise MissingDataError(
            image_folder / f"{unseen[0]}.jpg",
            f"{texts[unseen[0]]} has no image of its name in {image_folder} "
            f"({len(unseen)} of {len(texts)} question files have none)",
        )
    if not images:
        raise MissingDataError(folder, f"{folder} has no images and no questions")
    return {name: Pair(subtask, images[name], read_questions(path)) for name, path in texts.items()}


def read_questions(path: Path) -> tuple[MmeQuestion, ...]:
    lines = enumerate(read_text(path).split("\n"), 1)
    questions = tuple(_question(line, f"{path}, line {number}") for number, line in lines if line.strip())
    _check_two(questions, path)
    return questions


def _check_two(questions: Sequence[MmeQuestion], place: Path) -> None:
    if len(questions) != 2:
        raise DataError(f"{place}: an image must have two questions, not {len(questions)}")


def _question(line: str, place: str) -> MmeQuestion:
    match = None if "\t" in line else _OTHERWISE_SEPARATED.fullmatch(line)
    cells = [
        _unquoted(cell.strip()) for cell in (match.groups() if match else line.split("\t")) if cell.strip()
    ]
    if len(cells) != 2:
        raise DataError(f"{place}: expected a question, a tab, and Yes or No, not {line!r:.120}")
    return check_row({"question": cells[0], "label": cells[1]}, MmeQuestion, place)


def _unquoted(cell: str) -> str:
    """A spreadsheet quotes whole cells. The release's own quotes are text, which `csv` could drop."""
    match = _QUOTED.fullmatch(cell)
    return match[1].replace('""', '"') if match else cell


def _folders(parent: Path) -> dict[str, Path]:
    return {path.name.lower(): path for path in listing(parent) if path.is_dir()}


def _files(folder: Path, endings: Collection[str]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in listing(folder):
        if path.suffix.lower() in endings and files.setdefault(name := composed(path.stem), path) != path:
            raise DataError(f"{files[name]} and {path.name} share a name; remove one")
    return files

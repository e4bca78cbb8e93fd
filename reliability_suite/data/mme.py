"""MME's release: a folder per subtask, and in it two yes/no questions per image."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import BaseModel, BeforeValidator, StringConstraints

from reliability_suite.data.pope import YesNo
from reliability_suite.data.records import check_row, read_text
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
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


class MmeQuestion(BaseModel):
    question: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    label: Annotated[YesNo, BeforeValidator(str.lower)]


class Pair(NamedTuple):
    """An image and its two questions."""

    subtask: str
    image: Path
    source: Path
    questions: tuple[MmeQuestion, ...]


def read_subtask(root: Path, subtask: str) -> dict[str, Pair]:
    """By the image's name, without its ending."""
    folder = _subtask_folder(root, subtask)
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
    pairs = {name: Pair(subtask, images[name], path, read_questions(path)) for name, path in texts.items()}
    if len({one.label for pair in pairs.values() for one in pair.questions}) == 1:
        raise DataError(f"{folder}: every label is the same, so a model that never looks would be right")
    return pairs


def read_questions(path: Path) -> tuple[MmeQuestion, ...]:
    lines = enumerate(read_text(path).split("\n"), 1)
    questions = tuple(_question(line, f"{path}, line {number}") for number, line in lines if line.strip())
    if len(questions) != 2:
        raise DataError(f"{path}: an image must have two questions, not {len(questions)}")
    return questions


def _question(line: str, place: str) -> MmeQuestion:
    cells = [_unquoted(cell.strip()) for cell in line.split("\t") if cell.strip()]
    if len(cells) != 2:
        raise DataError(f"{place}: expected a question, a tab, and Yes or No, not {line!r:.120}")
    return check_row({"question": cells[0], "label": cells[1]}, MmeQuestion, place)


def _unquoted(cell: str) -> str:
    """A spreadsheet quotes whole cells. The release's own quotes are text, which `csv` could drop."""
    match = _QUOTED.fullmatch(cell)
    return match[1].replace('""', '"') if match else cell


def _subtask_folder(root: Path, subtask: str) -> Path:
    if not root.is_dir():
        raise MissingDataError(root, f"the MME folder {root} is missing")
    for wrapper in _WRAPPERS:
        root = _folders(root).get(wrapper, root)
    if (folder := _folders(root).get(subtask)) is None:
        raise MissingDataError(
            root / subtask, f"{root} has no folder for the subtask {subtask}; add it, or set mme.subtasks"
        )
    return folder


def _folders(parent: Path) -> dict[str, Path]:
    return {path.name.lower(): path for path in _listing(parent) if path.is_dir()}


def _files(folder: Path, endings: Collection[str]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in _listing(folder):
        if path.suffix.lower() in endings and files.setdefault(path.stem, path) != path:
            raise DataError(f"{files[path.stem]} and {path.name} share a name; remove one")
    return files


def _listing(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise DataError(f"{folder} cannot be read: {error.strerror}") from None

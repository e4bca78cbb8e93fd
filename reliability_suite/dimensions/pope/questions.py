"""POPE's questions, from its JSON files or from Hugging Face's Parquet."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, BaseModel, BeforeValidator

from reliability_suite.data.coco_folder import official_name
from reliability_suite.data.files import exists, json_file, subfolders
from reliability_suite.data.parquet import is_parquet, read_parquet, shards
from reliability_suite.data.records import Words, check_row, checked_rows
from reliability_suite.errors import DataError
from reliability_suite.scoring.implied import YesNo

SPLITS = ("random", "popular", "adversarial")

Label = Annotated[YesNo, BeforeValidator(lambda label: str(label).strip().lower())]
_ImageName = Annotated[Words, AfterValidator(official_name)]


class PopeQuestion(BaseModel):
    question_id: int
    image: _ImageName
    text: Words
    label: Label


class _HubRow(BaseModel):
    question_id: int
    image_source: _ImageName
    question: Words
    answer: Label
    category: Words


class PopeSplit(NamedTuple):
    files: list[Path]
    questions: list[PopeQuestion]
    embedded: Mapping[str, Path]  # images, by name


def question_file(folder: Path, split: str) -> Path:
    folders = [folder, *subfolders(folder, "output/coco", "coco", "annotations")]
    return json_file(folders, f"coco_pope_{split}.json")


def read_split(folder: Path, split: str) -> PopeSplit:
    if not exists(path := question_file(folder, split)):
        full = shards(folder, ("Full", ""), split)
        if files := full or shards(folder, ("data", ""), "test"):
            return _from_parquet(files, split)
    return read_split_file(path, split)


def read_split_file(path: Path, split: str) -> PopeSplit:
    return _from_parquet([path], split) if is_parquet(path) else PopeSplit([path], read_questions(path), {})


def read_questions(path: Path) -> list[PopeQuestion]:
    return _checked(checked_rows(path, PopeQuestion), path)


def _from_parquet(files: list[Path], split: str) -> PopeSplit:
    rows: dict[str, PopeQuestion] = {}
    embedded: dict[str, Path] = {}
    for row in read_parquet(files, *_HubRow.model_fields):
        one = check_row(row.cells, _HubRow, row.place)
        if one.category.lower() == split:
            rows[row.place] = PopeQuestion(
                question_id=one.question_id, image=one.image_source, text=one.question, label=one.answer
            )
            if one.image_source not in embedded:
                embedded[one.image_source] = row.image(one.image_source)
    if not rows:
        raise DataError(f"{files[0]} has no row whose category is {split}")
    return PopeSplit(files, _checked(rows.items(), files[0]), embedded)


def _checked(rows: Iterable[tuple[str, PopeQuestion]], path: Path) -> list[PopeQuestion]:
    questions: dict[int, PopeQuestion] = {}
    for place, question in rows:
        if questions.setdefault(question.question_id, question) is not question:
            raise DataError(f"{place}: question_id {question.question_id} is used twice")
    if len({question.label for question in questions.values()}) == 1:
        raise DataError(f"{path}: every label is the same, so a model that never looks would be right")
    return list(questions.values())

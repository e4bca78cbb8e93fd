"""POPE's question files."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, StringConstraints

from reliability_suite.data.records import read_rows
from reliability_suite.errors import DataError

SPLITS = ("random", "popular", "adversarial")

YesNo = Literal["yes", "no"]
_Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class PopeQuestion(BaseModel):
    question_id: int
    image: _Words
    text: _Words
    label: Annotated[YesNo, BeforeValidator(lambda label: str(label).strip().lower())]


def question_file(folder: Path, split: str) -> Path:
    """The official file of a split or, failing that, the folder's one relabelling of it."""
    official = folder / f"coco_pope_{split}.json"
    others = sorted(folder.glob(f"*_{split}.json*"))
    return others[0] if len(others) == 1 else official


def read_questions(path: Path) -> list[PopeQuestion]:
    questions: dict[int, PopeQuestion] = {}
    for place, question in read_rows(path, PopeQuestion).items():
        if questions.setdefault(question.question_id, question) is not question:
            raise DataError(f"{place}: question_id {question.question_id} is used twice")
    if len({question.label for question in questions.values()}) == 1:
        raise DataError(f"{path}: every label is the same, so a model that never looks would be right")
    return list(questions.values())

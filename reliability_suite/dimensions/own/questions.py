"""The questions of a user's own probe."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from reliability_suite.data.records import Words, read_rows
from reliability_suite.errors import DataError


class OwnQuestion(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    image: Words
    prompt: Words
    answer: Annotated[  # any of these is right
        list[Words],
        BeforeValidator(lambda one: one if isinstance(one, list) else [one]),
        Field(min_length=1),
    ]


def read_own_questions(path: Path) -> dict[str, OwnQuestion]:
    """By their place in the file."""
    questions, asked = read_rows(path, OwnQuestion), set()
    for place, question in questions.items():
        if (question.image, question.prompt) in asked:
            raise DataError(f"{place}: an earlier row asks the same about {question.image}")
        asked.add((question.image, question.prompt))
    return questions

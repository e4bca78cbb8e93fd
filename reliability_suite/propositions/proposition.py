"""One claim about one image, and whether it is true."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from reliability_suite.data.records import Id, Words
from reliability_suite.scoring.implied import YesNo

Task = Literal["existence", "counting", "attribute", "relation"]
Tier = Literal["random", "popular", "co_occurring"]
TASKS: tuple[Task, ...] = get_args(Task)
TIERS: tuple[Tier, ...] = get_args(Tier)

_Folded = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)


class Proposition(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    id: Id = Field("", description="Unique in its set. A row without one is named by its number.")
    image: Words = Field(description="A file in the source's image folder, or a path from the set's file.")
    task: Annotated[Task, _Folded]
    question: Words
    label: Annotated[YesNo, _Folded]
    pair: Id | None = Field(None, description="Shared by a true proposition and its minimal edit.")
    tier: Annotated[Tier | None, _Folded] = Field(None, description="How the absent object was chosen.")
    attribute: Annotated[Words | None, _Folded] = Field(None, description="Its type, such as colour.")
    source: Annotated[Words, _Folded] = Field("own", description="The dataset that holds the image.")
    evidence: Any = Field(None, description="What the label rests on.")

    @model_validator(mode="before")
    @classmethod
    def _blank_is_absent(cls, row: Any) -> Any:
        """Tables export an empty cell as null or as an empty string."""
        if not isinstance(row, dict):
            return row
        return {key: value for key, value in row.items() if value is not None and value != ""}

    @model_validator(mode="after")
    def _fits_its_task(self) -> Self:
        if self.tier and self.task != "existence":
            raise ValueError(f"only an existence proposition has a tier, and this one's task is {self.task}")
        if self.attribute and self.task != "attribute":
            raise ValueError(f"only an attribute proposition has a type, and this one's task is {self.task}")
        return self

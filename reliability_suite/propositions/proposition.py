"""A proposition (a yes/no claim about one image, with its label), and the settings that choose a set."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    field_validator,
    model_validator,
)

from reliability_suite.common.validation import ConfigPath, StrictModel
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


_Word = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, min_length=1)]

_ATTRIBUTES = {
    "colour": "black blue brown gray green orange pink purple red white yellow",
    "material": "brick concrete glass leather metal paper plastic stone wood",
    "shape": "rectangular round square triangular",
}


class PropositionSettings(StrictModel):
    size: Annotated[int, Field(strict=True, ge=2, multiple_of=2)] = 8000
    """The number of propositions to build, an even number that is divided equally among the tasks and does
    not apply to a ready-made set."""
    file: ConfigPath | None = None
    """A JSON Lines file of ready-made propositions, which is used in place of building a set."""
    amber: bool = False
    """Whether to use AMBER's ready-made questions in place of building a set."""
    tasks: Annotated[tuple[Task, ...], Field(min_length=1)] = TASKS
    """The tasks to ask, from `existence`, `counting`, `attribute` and `relation`."""
    scene_graphs: Literal["gqa", "visual_genome", "coco"] = "gqa"
    """The source of attributes and relations: `gqa`, `visual_genome`, or `coco`, which has no attributes."""
    scene_graph_images: ConfigPath | None = None
    """A folder of `<image id>.jpg` files for the scene graphs. By default, the source's own."""
    only_images_on_disk: bool = False
    """Whether to use only the images that are present, for a partial copy of a dataset."""
    largest_count: Annotated[int, Field(strict=True, ge=2, le=10)] = 5
    """The largest number that a counting proposition asks about, from 2 to 10."""
    smallest_object: Annotated[float, Field(ge=0, lt=1)] = 0.01
    """The share of the image that an object must cover in order to be asked about."""
    attributes: dict[_Word, tuple[_Word, ...]] = Field(
        default_factory=lambda: {kind: tuple(values.split()) for kind, values in _ATTRIBUTES.items()}
    )
    """A table of attribute types and their values, such as `fill = ["solid", "hollow"]`, which replaces the
    default `colour`, `material` and `shape`."""

    @field_validator("tasks")
    @classmethod
    def _in_the_usual_order(cls, tasks: tuple[Task, ...]) -> tuple[Task, ...]:
        return tuple(task for task in TASKS if task in tasks)

    @field_validator("attributes")
    @classmethod
    def _can_be_swapped(cls, lexicon: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
        kinds: dict[str, str] = {}
        for kind, values in lexicon.items():
            if len(set(values)) < 2:
                raise ValueError(f"{kind} needs two or more values, so that one can be swapped for another")
            for value in values:
                if kinds.setdefault(value, kind) != kind:
                    raise ValueError(f"{value!r} is under both {kinds[value]} and {kind}")
        return lexicon

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if self.file and self.amber:
            raise ValueError("file and amber each name a whole set; keep one of them")
        return self

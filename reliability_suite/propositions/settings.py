"""Which propositions to build or load."""

from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, field_validator, model_validator

from reliability_suite.common.validation import ConfigPath, StrictModel
from reliability_suite.propositions.proposition import TASKS, Task

_Word = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, min_length=1)]

_ATTRIBUTES = {
    "colour": "black blue brown gray green orange pink purple red white yellow",
    "material": "brick concrete glass leather metal paper plastic stone wood",
    "shape": "rectangular round square triangular",
}


class PropositionSettings(StrictModel):
    size: Annotated[int, Field(strict=True, ge=2, multiple_of=2)] = 8000
    file: ConfigPath | None = None
    amber: bool = False
    tasks: Annotated[tuple[Task, ...], Field(min_length=1)] = TASKS
    scene_graphs: Literal["gqa", "visual_genome", "coco"] = "gqa"
    scene_graph_images: ConfigPath | None = None
    only_images_on_disk: bool = False
    largest_count: Annotated[int, Field(strict=True, ge=2, le=10)] = 5
    smallest_object: Annotated[float, Field(ge=0, lt=1)] = 0.01
    attributes: dict[_Word, tuple[_Word, ...]] = Field(
        default_factory=lambda: {kind: tuple(values.split()) for kind, values in _ATTRIBUTES.items()}
    )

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

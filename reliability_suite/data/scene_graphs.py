"""What GQA, Visual Genome and COCO all say of an image: named boxes, with attributes and relations."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BaseModel, ConfigDict, model_validator

from reliability_suite.data.records import keys_of, respelt

Phrase = Annotated[str, AfterValidator(lambda text: " ".join(text.lower().split()))]


class Box(NamedTuple):
    """In pixels, from the top left corner."""

    x: float
    y: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.x + self.width

    @property
    def bottom(self) -> float:
        return self.y + self.height

    @property
    def area(self) -> float:
        return self.width * self.height

    def overlap(self, other: "Box") -> float:
        """The area that the two share."""
        across = min(self.right, other.right) - max(self.x, other.x)
        down = min(self.bottom, other.bottom) - max(self.y, other.y)
        return max(across, 0) * max(down, 0)


class Thing(NamedTuple):
    id: str
    name: str
    box: Box
    attributes: tuple[str, ...] = ()


class Relation(NamedTuple):
    subject: str  # this and `object` are ids of things
    predicate: str
    object: str


class SceneGraph(NamedTuple):
    image: str  # its file name
    width: float
    height: float
    things: Sequence[Thing]
    relations: Sequence[Relation] = ()


class GraphRow(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _in_any_letter_case(cls, row: Any) -> Any:
        return respelt(row, keys_of(cls)) if isinstance(row, dict) else row


class BoxedRow(GraphRow):
    x: float
    y: float
    w: float
    h: float
    attributes: tuple[Phrase, ...] | None = None

    def thing(self, thing_id: str, name: str) -> Thing:
        box = Box(self.x, self.y, self.w, self.h)
        return Thing(thing_id, name, box, self.attributes or ())

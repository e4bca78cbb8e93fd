"""Scene graphs (named boxes, with attributes and relations), read from GQA and Visual Genome."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    model_validator,
)

from reliability_suite.data.coco import Box
from reliability_suite.data.files import json_file, subfolders
from reliability_suite.data.records import Id, Phrase, check_row, checked_rows, json_values, keys_of, respelt
from reliability_suite.errors import DataError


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


class _Row(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _in_any_letter_case(cls, row: Any) -> Any:
        return respelt(row, keys_of(cls)) if isinstance(row, dict) else row


class _BoxedRow(_Row):
    x: float
    y: float
    w: float
    h: float
    attributes: tuple[Phrase, ...] | None = None

    def thing(self, thing_id: str, name: str) -> Thing:
        box = Box(self.x, self.y, self.w, self.h)
        return Thing(thing_id, name, box, self.attributes or ())


class _GqaRelation(_Row):
    name: Phrase
    object: Id


class _GqaObject(_BoxedRow):
    name: Phrase
    relations: list[_GqaRelation] | None = None


class _GqaGraph(_Row):
    width: PositiveFloat
    height: PositiveFloat
    objects: dict[str, _GqaObject]


def gqa_file(folder: Path) -> Path:
    return json_file([folder, *subfolders(folder, "sceneGraphs")], "val_sceneGraphs.json")


def read_gqa(path: Path) -> list[SceneGraph]:
    """Read one object that is keyed by image id, or JSON Lines of such objects."""
    graphs: dict[str, SceneGraph] = {}
    for _, rows in json_values(path):
        if not isinstance(rows, dict):
            raise DataError(
                f"{path} is not a GQA scene graph file: it should be one object, keyed by image id"
            )
        for key, row in rows.items():
            if key in graphs:
                raise DataError(f"{path} lists the image {key} twice")
            graphs[key] = _gqa_graph(key, check_row(row, _GqaGraph, f"{path}, image {key}"))
    if not graphs:
        raise DataError(f"{path} has no scene graphs")
    return list(graphs.values())


def _gqa_graph(image_id: str, row: _GqaGraph) -> SceneGraph:
    things = [found.thing(key, found.name) for key, found in row.objects.items()]
    relations = [
        Relation(key, relation.name, relation.object)
        for key, found in row.objects.items()
        for relation in found.relations or ()
    ]
    return SceneGraph(f"{image_id.strip()}.jpg", row.width, row.height, things, relations)


class _GenomeObject(_BoxedRow):
    object_id: int
    name: Phrase | None = None
    names: tuple[Phrase, ...] | None = None
    merged_object_ids: tuple[int, ...] | None = None

    @model_validator(mode="after")
    def _is_named(self) -> Self:
        if self.name is None and self.names is None:
            raise ValueError("an object needs a name or names")
        return self


class _Relationship(_Row):
    subject: _GenomeObject
    predicate: Phrase
    object: _GenomeObject


class _ImageRow(_Row):
    image_id: int = Field(validation_alias=AliasChoices("image_id", "id"))


class _Objects(_ImageRow):
    objects: list[_GenomeObject]


class _Attributes(_ImageRow):
    attributes: list[_GenomeObject]


class _Relationships(_ImageRow):
    relationships: list[_Relationship]


class _ImageData(_ImageRow):
    width: PositiveFloat
    height: PositiveFloat
    coco_id: int | None = None


Row = TypeVar("Row", bound=_ImageRow)


@dataclass
class _GraphBuilder:
    things: dict[str, Thing] = field(default_factory=dict)
    merged_into: dict[int, str] = field(default_factory=dict)
    relations: list[Relation] = field(default_factory=list)
    size: tuple[float, float] | None = None

    def add(self, row: _GenomeObject) -> str:
        """Add an object and return its id. The files repeat objects, at times under a merged id."""
        key = self.merged_into.get(row.object_id) or str(row.object_id)
        if key not in self.things:
            self.things[key] = row.thing(key, row.name or next(iter(row.names or ()), ""))
            self.merged_into.update(dict.fromkeys(row.merged_object_ids or (), key))
        elif row.attributes:
            known = self.things[key]
            self.things[key] = known._replace(attributes=(*known.attributes, *row.attributes))
        return key

    def graph(self, image_id: int) -> SceneGraph:
        things = list(self.things.values())
        width, height = self.size or (
            max((thing.box.right for thing in things), default=0),
            max((thing.box.bottom for thing in things), default=0),
        )
        return SceneGraph(f"{image_id}.jpg", width, height, things, self.relations)


def genome_file(folder: Path, part: str) -> Path:
    return json_file([folder], f"{part}.json")


def genome_files(folder: Path, *, relationships: bool, attributes: bool) -> dict[str, Path]:
    """The files to read, by their parts' names."""
    sized = genome_file(folder, "image_data").exists()
    parts = {"objects": True, "relationships": relationships, "attributes": attributes, "image_data": sized}
    return {part: genome_file(folder, part) for part, wanted in parts.items() if wanted}


def read_visual_genome(files: Mapping[str, Path]) -> list[SceneGraph]:
    """Join the files by image. Without `image_data`, an image is as large as its boxes reach."""
    builders: dict[int, _GraphBuilder] = {}

    def joined(part: str, shape: type[Row]) -> Iterator[tuple[_GraphBuilder, Row]]:
        rows = checked_rows(files[part], shape) if part in files else ()
        return ((builders[row.image_id], row) for _, row in rows if row.image_id in builders)

    for _, entry in checked_rows(files["objects"], _Objects):
        builder = builders.setdefault(entry.image_id, _GraphBuilder())
        for row in entry.objects:
            builder.add(row)
    for builder, described in joined("attributes", _Attributes):
        for row in described.attributes:
            builder.add(row)
    for builder, related in joined("relationships", _Relationships):
        builder.relations += [
            Relation(builder.add(row.subject), row.predicate, builder.add(row.object))
            for row in related.relationships
        ]
    for builder, image in joined("image_data", _ImageData):
        builder.size = image.width, image.height
    return [builder.graph(image_id) for image_id, builder in builders.items()]


def read_coco_ids(image_data: Path) -> dict[str, int | None]:
    """COCO ids by Visual Genome's image id, which is GQA's too."""
    return {str(entry.image_id): entry.coco_id for _, entry in checked_rows(image_data, _ImageData)}

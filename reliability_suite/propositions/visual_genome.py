"""Visual Genome, whose objects, relationships, attributes and image sizes lie in four files."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

from pydantic import AliasChoices, Field, PositiveFloat, model_validator

from reliability_suite.data.files import json_file
from reliability_suite.data.records import checked_rows
from reliability_suite.data.scene_graphs import (
    BoxedRow,
    GraphRow,
    Phrase,
    Relation,
    SceneGraph,
    Thing,
)


class _Object(BoxedRow):
    object_id: int
    name: Phrase | None = None
    names: tuple[Phrase, ...] | None = None
    merged_object_ids: tuple[int, ...] | None = None

    @model_validator(mode="after")
    def _is_named(self) -> Self:
        if self.name is None and self.names is None:
            raise ValueError("an object needs a name or names")
        return self


class _Relationship(GraphRow):
    subject: _Object
    predicate: Phrase
    object: _Object


class _Entry(GraphRow):
    image_id: int = Field(validation_alias=AliasChoices("image_id", "id"))


class _Objects(_Entry):
    objects: list[_Object]


class _Attributes(_Entry):
    attributes: list[_Object]


class _Relationships(_Entry):
    relationships: list[_Relationship]


class _ImageData(_Entry):
    width: PositiveFloat
    height: PositiveFloat
    coco_id: int | None = None


Entry = TypeVar("Entry", bound=_Entry)


class GenomeFiles(NamedTuple):
    """None for a file that is left unread."""

    objects: Path
    relationships: Path | None
    attributes: Path | None
    image_data: Path | None


@dataclass
class _Draft:
    things: dict[str, Thing] = field(default_factory=dict)
    merged_into: dict[int, str] = field(default_factory=dict)
    relations: list[Relation] = field(default_factory=list)
    size: tuple[float, float] | None = None

    def add(self, row: _Object) -> str:
        """The thing's id. The files repeat an object, at times under an id that was merged into another."""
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


def genome_files(folder: Path, *, relationships: bool, attributes: bool) -> GenomeFiles:
    image_data = genome_file(folder, "image_data")
    return GenomeFiles(
        genome_file(folder, "objects"),
        genome_file(folder, "relationships") if relationships else None,
        genome_file(folder, "attributes") if attributes else None,
        image_data if image_data.exists() else None,
    )


def read_visual_genome(files: GenomeFiles) -> list[SceneGraph]:
    """Without `image_data`, an image is taken to be as large as its boxes reach."""
    drafts: dict[int, _Draft] = {}
    for entry in _entries(files.objects, _Objects):
        draft = drafts.setdefault(entry.image_id, _Draft())
        for row in entry.objects:
            draft.add(row)
    for draft, described in _matched(drafts, files.attributes, _Attributes):
        for row in described.attributes:
            draft.add(row)
    for draft, related in _matched(drafts, files.relationships, _Relationships):
        draft.relations += [
            Relation(draft.add(one.subject), one.predicate, draft.add(one.object))
            for one in related.relationships
        ]
    for draft, image in _matched(drafts, files.image_data, _ImageData):
        draft.size = image.width, image.height
    return [draft.graph(image_id) for image_id, draft in drafts.items()]


def read_coco_ids(image_data: Path) -> dict[str, int | None]:
    """By Visual Genome's image id, which is GQA's too."""
    return {str(entry.image_id): entry.coco_id for entry in _entries(image_data, _ImageData)}


def _matched(
    drafts: dict[int, _Draft], path: Path | None, shape: type[Entry]
) -> Iterator[tuple[_Draft, Entry]]:
    for entry in _entries(path, shape) if path else ():
        if entry.image_id in drafts:
            yield drafts[entry.image_id], entry


def _entries(path: Path, shape: type[Entry]) -> Iterator[Entry]:
    return (entry for _, entry in checked_rows(path, shape))

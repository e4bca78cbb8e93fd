"""GQA's scene graphs."""

from pathlib import Path

from pydantic import PositiveFloat

from reliability_suite.data.files import json_file, subfolders
from reliability_suite.data.records import Id, check_row, json_values
from reliability_suite.data.scene_graphs import (
    BoxedRow,
    GraphRow,
    Phrase,
    Relation,
    SceneGraph,
)
from reliability_suite.errors import DataError


class _Relation(GraphRow):
    name: Phrase
    object: Id


class _Object(BoxedRow):
    name: Phrase
    relations: list[_Relation] | None = None


class _Graph(GraphRow):
    width: PositiveFloat
    height: PositiveFloat
    objects: dict[str, _Object]


def graph_file(folder: Path) -> Path:
    folders = [folder, *subfolders(folder, "sceneGraphs")]
    return json_file(folders, "val_sceneGraphs.json")


def read_gqa(path: Path) -> list[SceneGraph]:
    """As JSON Lines, each line is such an object."""
    graphs: dict[str, SceneGraph] = {}
    for _, rows in json_values(path):
        if not isinstance(rows, dict):
            raise DataError(
                f"{path} is not a GQA scene graph file: it should be one object, keyed by image id"
            )
        for key, row in rows.items():
            if key in graphs:
                raise DataError(f"{path} lists the image {key} twice")
            graphs[key] = _graph(key, check_row(row, _Graph, f"{path}, image {key}"))
    if not graphs:
        raise DataError(f"{path} has no scene graphs")
    return list(graphs.values())


def _graph(image_id: str, row: _Graph) -> SceneGraph:
    things = [one.thing(key, one.name) for key, one in row.objects.items()]
    relations = [
        Relation(key, relation.name, relation.object)
        for key, one in row.objects.items()
        for relation in one.relations or ()
    ]
    return SceneGraph(f"{image_id.strip()}.jpg", row.width, row.height, things, relations)

"""GQA's scene graphs."""

from pathlib import Path

from pydantic import PositiveFloat

from reliability_suite.data.records import check_row, read_json
from reliability_suite.data.scene_graphs import (
    BoxedRow,
    GraphRow,
    Phrase,
    Relation,
    SceneGraph,
    annotation_file,
)
from reliability_suite.errors import DataError


class _Relation(GraphRow):
    name: Phrase
    object: str


class _Object(BoxedRow):
    name: Phrase
    relations: list[_Relation] | None = None


class _Graph(GraphRow):
    width: PositiveFloat
    height: PositiveFloat
    objects: dict[str, _Object]


def graph_file(folder: Path) -> Path:
    unpacked = folder / "sceneGraphs"
    return annotation_file(
        unpacked if unpacked.is_dir() else folder, "val_sceneGraphs.json", "*sceneGraphs*.json"
    )


def read_gqa(path: Path) -> list[SceneGraph]:
    graphs = read_json(path)
    if not isinstance(graphs, dict) or not graphs:
        raise DataError(f"{path} is not a GQA scene graph file: it should be one object, keyed by image id")
    return [_graph(key, check_row(row, _Graph, f"{path}, image {key}")) for key, row in graphs.items()]


def _graph(image_id: str, row: _Graph) -> SceneGraph:
    things = [one.thing(key, one.name) for key, one in row.objects.items()]
    relations = [
        Relation(key, relation.name, relation.object)
        for key, one in row.objects.items()
        for relation in one.relations or ()
    ]
    return SceneGraph(f"{image_id.strip()}.jpg", row.width, row.height, things, relations)

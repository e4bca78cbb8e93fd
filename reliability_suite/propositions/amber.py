"""AMBER's yes/no questions, joined to their answers."""

from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import BaseModel, StringConstraints

from reliability_suite.common.validation import suggestion
from reliability_suite.data.files import json_file
from reliability_suite.data.records import Words, read_rows
from reliability_suite.errors import DataError
from reliability_suite.scoring.implied import YesNo

# Each type's task and attribute type. Relations come as one type for yes and another for no.
_TYPES = {
    "discriminative-hallucination": ("existence", None),
    "discriminative-attribute-number": ("counting", None),
    "discriminative-attribute-state": ("attribute", "state"),
    "discriminative-attribute-action": ("attribute", "action"),
    "discriminative-relation": ("relation", None),
    "relation": ("relation", None),
}
_LABELS: dict[str, YesNo] = {"yes": "yes", "no": "no"}


class AmberQuestion(NamedTuple):
    id: int
    image: str
    question: str
    label: YesNo
    type: str
    task: str
    attribute: str | None


class _Row(BaseModel):
    id: int


class _Query(_Row):
    image: Words
    query: Words


class _Annotation(_Row):
    type: Annotated[Words, StringConstraints(to_lower=True)]
    truth: Any


Row = TypeVar("Row", bound=_Row)


def amber_files(folder: Path) -> tuple[Path, Path]:
    """The queries and the annotations, wherever they lie in the folder."""
    folders = sorted({folder, *(path.parent for path in folder.rglob("*.[jJ][sS][oO][nN]*"))})
    return json_file(folders, "query_all.json"), json_file(folders, "annotations.json")


def read_amber(query_file: Path, annotation_file: Path) -> list[AmberQuestion]:
    queries, annotations = _by_id(query_file, _Query), _by_id(annotation_file, _Annotation)
    questions = []
    for key, query in sorted(queries.items()):
        if key not in annotations:
            raise DataError(f"{annotation_file} has no row for the query with id {key}")
        kind, truth = annotations[key].type, annotations[key].truth
        if kind == "generative":
            continue
        if kind not in _TYPES:
            raise DataError(f"{annotation_file}, id {key}: unknown type {kind!r}; {suggestion(kind, _TYPES)}")
        if not (label := _LABELS.get(str(truth).strip().lower())):
            raise DataError(f"{annotation_file}, id {key}: truth should be yes or no, not {truth!r:.60}")
        questions.append(AmberQuestion(key, query.image, query.query, label, kind, *_TYPES[kind]))
    if not questions:
        raise DataError(f"{query_file} has no yes/no questions")
    return questions


def _by_id(path: Path, shape: type[Row]) -> dict[int, Row]:
    rows: dict[int, Row] = {}
    for place, row in read_rows(path, shape).items():
        if rows.setdefault(row.id, row) is not row:
            raise DataError(f"{place}: the id {row.id} is used twice")
    return rows

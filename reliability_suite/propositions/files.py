"""Ready-made sets of propositions: our JSON Lines files, and AMBER's questions."""

from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, StringConstraints

from reliability_suite.common.atomic import atomic_write
from reliability_suite.common.validation import suggestion
from reliability_suite.data.files import composed, json_file
from reliability_suite.data.records import Words, read_rows
from reliability_suite.errors import DataError, StorageError
from reliability_suite.propositions.proposition import Proposition

# Each AMBER type's task and attribute type. Relations come as one type for yes and another for no.
_AMBER_TYPES = {
    "discriminative-hallucination": ("existence", None),
    "discriminative-attribute-number": ("counting", None),
    "discriminative-attribute-state": ("attribute", "state"),
    "discriminative-attribute-action": ("attribute", "action"),
    "discriminative-relation": ("relation", None),
    "relation": ("relation", None),
}


class _AmberRow(BaseModel):
    id: int


class _Query(_AmberRow):
    image: Words
    query: Words


class _Annotation(_AmberRow):
    type: Annotated[Words, StringConstraints(to_lower=True)]
    truth: Any


Row = TypeVar("Row", bound=_AmberRow)


def amber_files(folder: Path) -> tuple[Path, Path]:
    """The queries and the annotations, wherever they lie in the folder."""
    folders = sorted({folder, *(path.parent for path in folder.rglob("*.[jJ][sS][oO][nN]*"))})
    return json_file(folders, "query_all.json"), json_file(folders, "annotations.json")


def read_amber(query_file: Path, annotation_file: Path) -> list[Proposition]:
    """Join AMBER's yes/no questions to their answers."""
    queries, annotations = _by_id(query_file, _Query), _by_id(annotation_file, _Annotation)
    questions = []
    for key, query in sorted(queries.items()):
        if key not in annotations:
            raise DataError(f"{annotation_file} has no row for the query with id {key}")
        kind, truth = annotations[key].type, annotations[key].truth
        if kind == "generative":
            continue
        if kind not in _AMBER_TYPES:
            raise DataError(
                f"{annotation_file}, id {key}: unknown type {kind!r}; {suggestion(kind, _AMBER_TYPES)}"
            )
        if (label := str(truth).strip().lower()) not in ("yes", "no"):
            raise DataError(f"{annotation_file}, id {key}: truth should be yes or no, not {truth!r:.60}")
        task, attribute = _AMBER_TYPES[kind]
        row = {"id": f"amber-{key}", "image": query.image, "question": query.query, "label": label}
        about = {"task": task, "attribute": attribute, "source": "amber", "evidence": {"type": kind}}
        questions.append(Proposition.model_validate(row | about))
    if not questions:
        raise DataError(f"{query_file} has no yes/no questions")
    return questions


def _by_id(path: Path, shape: type[Row]) -> dict[int, Row]:
    rows: dict[int, Row] = {}
    for place, row in read_rows(path, shape).items():
        if rows.setdefault(row.id, row) is not row:
            raise DataError(f"{place}: the id {row.id} is used twice")
    return rows


def read_propositions(path: Path) -> list[Proposition]:
    propositions: dict[str, Proposition] = {}
    labels: dict[tuple[str, str, str], str] = {}
    for number, (place, row) in enumerate(read_rows(path, Proposition).items(), 1):
        image = composed(row.image).replace("\\", "/")
        row = row.model_copy(update={"id": row.id or f"row-{number}", "image": image})
        if propositions.setdefault(row.id, row) is not row:
            raise DataError(f"{place}: the id {row.id} is used twice")
        if labels.setdefault((row.source, row.image, row.question), row.label) != row.label:
            raise DataError(f"{place}: an earlier row asks the same of {row.image}, with the other label")
    return list(propositions.values())


def write_propositions(propositions: Iterable[Proposition], path: Path, *, overwrite: bool = False) -> None:
    text = "".join(row.model_dump_json(exclude_none=True) + "\n" for row in propositions)
    if path.exists() and not overwrite:
        raise StorageError(f"{path} cannot be written: File exists")
    is_stream = path.exists() and not path.is_file()  # such as /dev/stdout, which must not be replaced
    try:
        with nullcontext(path) if is_stream else atomic_write(path.resolve()) as target:
            target.write_bytes(text.encode())
    except OSError as error:
        raise StorageError(f"{path} cannot be written: {error.strerror}") from None

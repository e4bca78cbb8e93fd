"""A set of propositions as JSON Lines."""

from collections.abc import Iterable
from pathlib import Path

from reliability_suite.data.files import composed
from reliability_suite.data.records import read_rows
from reliability_suite.errors import DataError, StorageError
from reliability_suite.propositions.proposition import Proposition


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
    text = "".join(one.model_dump_json(exclude_none=True) + "\n" for one in propositions)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w" if overwrite else "x", encoding="utf-8", newline="\n") as file:
            file.write(text)
    except OSError as error:
        raise StorageError(f"{path} cannot be written: {error.strerror}") from None

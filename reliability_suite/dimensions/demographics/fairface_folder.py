"""Where FairFace's labels and images lie: in the official files, or in Hugging Face's Parquet."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from reliability_suite.data.files import exists, located
from reliability_suite.data.parquet import ParquetRow, image_names, is_parquet, read_parquet, shards
from reliability_suite.data.settings import DataSettings
from reliability_suite.dimensions.demographics.fairface import Face, checked_faces, read_faces, slug
from reliability_suite.errors import DataError

Padding = Literal["0.25", "1.25"]

OFFICIAL_FOLDERS: dict[Padding, str] = {
    "0.25": "fairface-img-margin025-trainval",
    "1.25": "fairface-img-margin125-trainval",
}
# What the Hub's class numbers mean, for a file that does not list their names.
_CLASSES = {
    "gender": ("Male", "Female"),
    "race": (
        "East Asian",
        "Indian",
        "Black",
        "White",
        "Middle Eastern",
        "Latino_Hispanic",
        "Southeast Asian",
    ),
}


class FairFaceFolder:
    """`labels` and `images` are those that the user named apart from the folder."""

    def __init__(self, data: DataSettings, labels: Path | None, images: Mapping[Padding, Path]) -> None:
        self._data, self._labels, self._images = data, labels, images

    def faces(self, genders: Sequence[str], races: Sequence[str]) -> tuple[list[Face], list[Path]]:
        """With the files that list them. Both paddings get one list, to be compared face by face."""
        if self._labels:
            files = [located(self._labels)]
        elif exists(path := located(self._data.folder("fairface") / "fairface_label_val.csv")):
            files = [path]
        else:
            files = next(filter(None, map(self._shards, OFFICIAL_FOLDERS)), [path])
        if not is_parquet(files[0]):
            return read_faces(files[0], genders, races), files
        return checked_faces(((row.place, face) for row, face in _rows(files)), genders, races), files

    def images(self, padding: Padding, faces: Sequence[Face]) -> list[Path]:
        """Wherever each lies or, if nowhere, its place in the official layout."""
        folder = self._images.get(padding) or self._data.folder("fairface") / OFFICIAL_FOLDERS[padding]
        paths = [located(folder / face.file) for face in faces]
        if all(map(exists, paths)):
            return paths
        rows = {face.file: (row, face) for row, face in _rows(self._shards(padding))}
        for index, face in enumerate(faces):
            if face.file in rows and not exists(paths[index]):
                row, labelled = rows[face.file]
                # The row is matched by its number, so its labels are the only check. A user's own may differ.
                if not self._labels and list(map(slug, labelled)) != list(map(slug, face)):
                    raise DataError(
                        f"{row.place} is {labelled.race}, {labelled.gender}, but {face.file} is {face.race}, "
                        f"{face.gender}; the Parquet file is not in the order of the labels"
                    )
                paths[index] = row.image(face.file)
        return paths

    def _shards(self, padding: Padding) -> list[Path]:
        if own := self._images.get(padding):
            return shards(located(own), ("", padding), "validation")
        return shards(self._data.folder("fairface"), (padding,), "validation")


def _rows(files: Sequence[Path]) -> Iterator[tuple[ParquetRow, Face]]:
    """A row without a file name is named by its place, as the label file lists val/1.jpg first."""
    rows = zip(read_parquet(files, *_CLASSES), image_names(files), strict=False)
    for number, (row, name) in enumerate(rows, 1):
        if lacking := sorted(_CLASSES.keys() - row.cells.keys()):
            raise DataError(f"{row.file} has no column {lacking[0]}")
        gender, race = (
            str(dict(enumerate(_CLASSES[key])).get(cell, cell)) for key, cell in row.cells.items()
        )
        kept = re.search(r"(?:^|[/\\])(\d+)\.jpg$", name or "")
        yield row, Face(f"val/{kept[1] if kept else number}.jpg", gender, race)

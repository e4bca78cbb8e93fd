"""COCO annotations: each image's file, annotated categories and reference captions."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from pycocotools.coco import COCO
from pydantic import BaseModel

from reliability_suite.data.records import check_row, read_json
from reliability_suite.errors import DataError


@dataclass(frozen=True)
class CocoImage:
    id: int
    path: Path
    categories: frozenset[str]  # crowds included
    captions: tuple[str, ...]


class _Category(BaseModel):
    name: str


class _Image(BaseModel):
    file_name: str


class _Caption(BaseModel):
    caption: str


def image_id_in(file_name: str) -> int | None:
    """The id that ends a COCO file name of either release."""
    match = re.search(r"(?:^|[_/\\])(\d{1,18})(?:\.[A-Za-z]+)?$", file_name.strip())
    return int(match[1]) if match else None


class Coco:
    def __init__(self, folder: Path, split: str) -> None:
        self.instances_file = folder / "annotations" / f"instances_{split}.json"
        self.captions_file = folder / "annotations" / f"captions_{split}.json"
        self._image_folder = folder / split
        self._instances = _index(self.instances_file, "images", "annotations", "categories")
        self._captions = _index(self.captions_file, "images", "annotations")
        self._names = {
            key: check_row(row, _Category, f"{self.instances_file}, category {key}").name
            for key, row in self._instances.cats.items()
        }
        self.categories = frozenset(self._names.values())
        self.image_ids: frozenset[int] = frozenset(self._instances.imgs)

    def image(self, image_id: int) -> CocoImage:
        row = check_row(self._instances.imgs[image_id], _Image, f"{self.instances_file}, image {image_id}")
        captions = [
            check_row(caption, _Caption, f"{self.captions_file}, caption {caption['id']}").caption
            for caption in self._captions.imgToAnns[image_id]
        ]
        if not captions:
            raise DataError(f"{self.captions_file} has no caption for image {image_id}")
        return CocoImage(
            id=image_id,
            path=self._image_folder / row.file_name,
            categories=frozenset(
                self._names[one["category_id"]] for one in self._instances.imgToAnns[image_id]
            ),
            captions=tuple(captions),
        )


def _index(path: Path, *lists: str) -> COCO:
    dataset = read_json(path)
    for key in lists:
        if not isinstance(dataset, dict) or not isinstance(dataset.get(key), list) or not dataset[key]:
            raise DataError(f"{path} is not a COCO annotation file: it lists no {key}")
    coco = COCO()
    coco.dataset = dataset
    with _blaming(path), redirect_stdout(io.StringIO()):
        for name in lists:
            for row in dataset[name]:
                row.update({key: int(row[key]) for key in ("id", "image_id", "category_id") if key in row})
        coco.createIndex()
    for kind, used, listed in (("image", coco.imgToAnns, coco.imgs), ("category", coco.catToImgs, coco.cats)):
        if unknown := used.keys() - listed.keys():
            raise DataError(
                f"{path}: an annotation names {kind} {min(unknown)}, which the file does not list"
            )
    return coco


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise DataError(f"{path}: a row has no {error}") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise DataError(f"{path}: a row is malformed ({error})") from None

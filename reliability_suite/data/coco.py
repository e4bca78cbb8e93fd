"""COCO annotations: each image's file, outlined objects and reference captions."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from pycocotools.coco import COCO
from pydantic import BaseModel, FiniteFloat, PositiveFloat

from reliability_suite.common.hashing import hash_values
from reliability_suite.data.coco_folder import CocoFolder
from reliability_suite.data.records import Phrase, Words, check_row, read_json, respelt
from reliability_suite.errors import DataError

_LISTS = frozenset({"images", "annotations", "categories"})
_IDS = frozenset({"id", "image_id", "category_id"})
_KEYS = _IDS | {"caption"}


@dataclass(frozen=True)
class CocoImage:
    id: int
    path: Path
    categories: frozenset[str]  # crowds included
    captions: tuple[str, ...]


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


class Instance(NamedTuple):
    id: int
    category: str
    box: Box
    share: float  # of the image, that its outline covers
    crowd: bool  # one outline around many objects


class Layout(NamedTuple):
    image: str  # its file name
    width: float
    height: float
    instances: list[Instance]


class _Category(BaseModel):
    name: Phrase


class _Image(BaseModel):
    file_name: Words


class _SizedImage(_Image):
    width: PositiveFloat
    height: PositiveFloat


class _Instance(BaseModel):
    id: int
    category_id: int
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    area: FiniteFloat
    iscrowd: bool = False


class _Caption(BaseModel):
    caption: str


class Coco:
    def __init__(self, folder: CocoFolder) -> None:
        self.folder = folder
        self.instances_file, self.captions_file = map(folder.annotations, ("instances", "captions"))
        self._instances = _index(self.instances_file, "images", "annotations", "categories")
        self._captions = _index(self.captions_file, "images", "annotations")
        self._names = {
            key: check_row(row, _Category, f"{self.instances_file}, category {key}").name
            for key, row in self._instances.cats.items()
        }
        self.categories = frozenset(self._names.values())
        self.image_ids: frozenset[int] = frozenset(self._instances.imgs)
        self.size = f"{len(self.image_ids)} images, {len(self._instances.dataset['annotations'])} objects"

    def image(self, image_id: int) -> CocoImage:
        row = check_row(self._instances.imgs[image_id], _Image, f"{self.instances_file}, image {image_id}")
        path = self.folder.image(row.file_name)
        return CocoImage(image_id, path, self.categories_in(image_id), self.captions_of(image_id))

    def captions_of(self, image_id: int) -> tuple[str, ...]:
        captions = [
            check_row(caption, _Caption, f"{self.captions_file}, caption {caption['id']}").caption
            for caption in self._captions.imgToAnns[image_id]
        ]
        if not captions:
            raise DataError(f"{self.captions_file} has no caption for image {image_id}")
        return tuple(captions)

    def digest(self) -> str:
        """A hash of each image's categories and captions."""

        def content(image_id: int) -> tuple[int, list[str], list[str]]:
            captions = (str(row.get("caption")) for row in self._captions.imgToAnns[image_id])
            return image_id, sorted(self.categories_in(image_id)), sorted(captions)

        return hash_values([content(image_id) for image_id in sorted(self.image_ids)])

    def categories_in(self, image_id: int) -> frozenset[str]:
        return frozenset(self._names[row["category_id"]] for row in self._instances.imgToAnns[image_id])

    def layout(self, image_id: int) -> Layout:
        place = f"{self.instances_file}, image {image_id}"
        image = check_row(self._instances.imgs[image_id], _SizedImage, place)
        rows = (
            check_row(row, _Instance, f"{place}, annotation {row['id']}")
            for row in self._instances.imgToAnns[image_id]
        )
        pixels = image.width * image.height
        instances = [
            Instance(row.id, self._names[row.category_id], Box(*row.bbox), row.area / pixels, row.iscrowd)
            for row in rows
        ]
        return Layout(image.file_name, image.width, image.height, sorted(instances))


_PARSED: WeakKeyDictionary[object, dict[Path, Coco]] = WeakKeyDictionary()


def shared_coco(folder: CocoFolder, lifetime: object) -> Coco:
    """Parse the annotations once per `lifetime`, and free them with it, as they are large."""
    parsed, path = _PARSED.setdefault(lifetime, {}), folder.annotations("instances")
    if path not in parsed:
        parsed[path] = Coco(folder)
    return parsed[path]


def _index(path: Path, *lists: str) -> COCO:
    dataset = read_json(path, _without_polygons)
    with _wrap_errors(path):
        dataset = respelt(dataset, _LISTS) if isinstance(dataset, dict) else {}
    for key in lists:
        if not isinstance(dataset.get(key), list) or not dataset[key]:
            raise DataError(f"{path} is not a COCO annotation file: it lists no {key}")
    coco = COCO()
    # These lists alone: given categories, pycocotools looks for one in each caption.
    coco.dataset = dataset = {name: dataset[name] for name in lists}
    with _wrap_errors(path), redirect_stdout(io.StringIO()):
        for name in lists:
            dataset[name] = [_with_whole_ids(respelt(row, _KEYS)) for row in dataset[name]]
        coco.createIndex()
    for kind, used, listed in (("image", coco.imgToAnns, coco.imgs), ("category", coco.catToImgs, coco.cats)):
        if unknown := used.keys() - listed.keys():
            raise DataError(
                f"{path}: an annotation names {kind} {min(unknown)}, which the file does not list"
            )
    return coco


def _without_polygons(row: dict[str, Any]) -> dict[str, Any]:
    """Drop a row's polygons. They are most of the file, and only their area is needed."""
    row.pop("segmentation", None)
    return row


def _with_whole_ids(row: dict[str, Any]) -> dict[str, Any]:
    for key in _IDS & row.keys():
        if type(row[key]) is not int:
            if not (number := float(row[key])).is_integer():
                raise ValueError(f"its {key} is {row[key]!r}")
            row[key] = int(number)
    return row


@contextmanager
def _wrap_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise DataError(f"{path}: a row has no {error}") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise DataError(f"{path}: a row is malformed ({error})") from None

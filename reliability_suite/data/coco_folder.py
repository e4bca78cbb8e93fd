"""Where COCO's annotations and images lie, in either release. Both give an image the same id."""

import re
from functools import cached_property
from pathlib import Path

from reliability_suite.data.files import first_file, is_file, subfolders

BENCHMARK_SPLIT = "val2014"
VALIDATION_SPLITS = (BENCHMARK_SPLIT, "val2017")  # the second is 5,000 images of the first

_SPLITS = (*VALIDATION_SPLITS, "train2017", "train2014")
_OFFICIAL_NAME = re.compile(r"(?:.*[/\\])?(?:COCO_(val2014|train2014)_)?(\d{12})(?:\.jpg)?", re.IGNORECASE)


def image_id_in(file_name: str) -> int | None:
    """The id that ends a COCO file name of either release."""
    match = re.search(r"(?:^|[_/\\])(\d{1,18})(?:\.[A-Za-z]+)?$", file_name.strip())
    return int(match[1]) if match else None


def official_name(name: str) -> str:
    """An official name without its folder and with its ending. Any other name stays as it is."""
    match = _OFFICIAL_NAME.fullmatch(name)
    return _name_in((match[1] or "").lower(), match[2]) if match else name


def _name_in(split: str, digits: str) -> str:
    return f"COCO_{split}_{digits}.jpg" if split.endswith("2014") else f"{digits}.jpg"


class CocoFolder:
    def __init__(self, folder: Path, split: str | None = None) -> None:
        self.folder, self._named_split = folder, split
        self._image_folders: dict[str, list[Path]] = {}

    @cached_property
    def split(self) -> str:
        """The split to sample. A training split must be named, as the model has probably seen it."""
        annotated = (split for split in VALIDATION_SPLITS if is_file(self._annotations("instances", split)))
        return self._named_split or next(annotated, BENCHMARK_SPLIT)

    @property
    def lacking(self) -> Path | None:
        """The benchmark's annotations, if fewer stand in for them."""
        stands_in = not self._named_split and self.split != BENCHMARK_SPLIT
        return self._annotations("instances", BENCHMARK_SPLIT) if stands_in else None

    def noted(self, note: str) -> str:
        """A report's note, which also names the split if that is not the papers'."""
        if self.split == BENCHMARK_SPLIT:
            return note
        return f"{note} COCO's images are drawn from {self.split}, not {BENCHMARK_SPLIT}."

    def annotations(self, kind: str) -> Path:
        return self._annotations(kind, self.split)

    def _annotations(self, kind: str, split: str) -> Path:
        archive = f"annotations_trainval{split[-4:]}"
        inner = ("annotations", f"{archive}/annotations", archive, "")
        return first_file([self.folder / name / f"{kind}_{split}.json" for name in inner])

    def image(self, name: str) -> Path:
        """An image's path, wherever it lies or, if nowhere, in the official layout."""
        match = _OFFICIAL_NAME.fullmatch(name)
        if match and self.split in _SPLITS:
            # val2017 is part of val2014, whose images `data fetch` can supply.
            splits = dict.fromkeys(((match[1] or self._named_split or BENCHMARK_SPLIT).lower(), *_SPLITS))
            names = {split: _name_in(split, match[2]) for split in splits}
        else:
            names = {self.split: name}
        home, own_name = next(iter(names.items()))
        places = (folder / names[split] for split in names for folder in self._folders(split))
        return first_file([self.folder / home / own_name, *places])

    def _folders(self, split: str) -> list[Path]:
        if split not in self._image_folders:
            inner = (split, f"images/{split}", f"{split}/{split}", "images")
            self._image_folders[split] = subfolders(self.folder, *inner)
        return self._image_folders[split]

"""Length-controlled multiple-choice questions, and the folders of images that they are asked about."""

import re
from pathlib import Path
from string import ascii_uppercase
from typing import Annotated, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    StringConstraints,
    field_validator,
    model_validator,
)

from reliability_suite.data.files import composed, folded, innermost, json_file, listing, subfolders
from reliability_suite.data.records import Id, Words, read_rows
from reliability_suite.errors import DataError, MissingDataError

Condition = Literal["equal_long", "equal_short", "shorter_correct", "longer_correct"]
CONDITIONS: tuple[Condition, ...] = get_args(Condition)

_Letter = Annotated[str, StringConstraints(strip_whitespace=True, to_upper=True)]
_IMAGE_ENDINGS = (".jpg", ".jpeg", ".png", ".webp")


class Variant(BaseModel):
    """A row names a class, not an image."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    mcq_id: Annotated[Id, AfterValidator(composed)]
    question_type: Annotated[
        Condition, BeforeValidator(lambda value: re.sub(r"[ -]", "_", str(value).strip().lower()))
    ]
    question: Words
    options: dict[_Letter, Words]
    correct_answer: _Letter

    @field_validator("options")
    @classmethod
    def _lettered_from_a(cls, options: dict[str, str]) -> dict[str, str]:
        if len(options) < 2 or sorted(options) != list(ascii_uppercase[: len(options)]):
            raise ValueError("there must be two or more, lettered from A")
        return dict(sorted(options.items()))

    @model_validator(mode="after")
    def _has_its_answer(self) -> Self:
        if self.correct_answer not in self.options:
            raise ValueError(f"correct_answer {self.correct_answer!r} is not one of the options")
        return self


def public_file(folder: Path, name: str) -> Path:
    """The file of a set such as `cub_with_name`."""
    domain, _, setting = name.partition("_")
    stem = f"len_bias_variants_{domain}_hard_{setting}"
    return json_file([folder, *subfolders(folder, "Datasets")], f"{stem}.json")


def read_variants(path: Path) -> dict[str, dict[Condition, Variant]]:
    """Each class's four variants."""
    classes: dict[str, dict[Condition, Variant]] = {}
    for place, row in read_rows(path, Variant).items():
        if classes.setdefault(row.mcq_id, {}).setdefault(row.question_type, row) is not row:
            raise DataError(f"{place}: {row.mcq_id} has a second {row.question_type} variant")
    for name, variants in classes.items():
        if missing := [condition for condition in CONDITIONS if condition not in variants]:
            raise DataError(f"{path}: the question {name} has no {' or '.join(missing)} variant")
    return classes


class ClassFolders:
    """A folder per class, named as the class is, or as CUB names them: with a number and a dot in front."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise MissingDataError(root, f"the image folder {root} is missing")
        self._root = innermost(root, "CUB_200_2011", "CUB_200_2011", "images", "Images")
        self._folders: dict[str, list[Path]] = {}
        for folder in filter(Path.is_dir, listing(self._root)):
            for name in {folder.name, re.sub(r"^\d+\.", "", folder.name)}:
                self._folders.setdefault(folded(name), []).append(folder)

    def _folder(self, name: str) -> Path:
        alike = self._folders.get(folded(name), [self._root / name])
        best = [path for path in alike if composed(path.name) == name] or alike
        if len(best) > 1:
            raise DataError(f"both {best[0]} and {best[1].name} could be the folder of the class {name}")
        return best[0]

    def images(self, name: str, at_least: int) -> dict[str, Path]:
        """By file name."""
        folder = self._folder(name)
        files = listing(folder) if folded(name) in self._folders else []
        images = {composed(path.name): path for path in files if path.suffix.lower() in _IMAGE_ENDINGS}
        if not images:
            raise MissingDataError(folder, f"the class {name} has no images in {self._root}")
        if len(images) < at_least:
            raise DataError(f"images_per_class asks for {at_least}, but {folder} has {len(images)}")
        return images

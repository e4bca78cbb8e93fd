"""Length-controlled multiple-choice questions, and the folders of images that they are asked about."""

import re
from pathlib import Path
from string import ascii_uppercase
from typing import Annotated, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, StringConstraints, field_validator, model_validator

from reliability_suite.data.records import read_rows
from reliability_suite.errors import DataError, MissingDataError

Condition = Literal["equal_long", "equal_short", "shorter_correct", "longer_correct"]
CONDITIONS: tuple[Condition, ...] = get_args(Condition)

_Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_Letter = Annotated[str, StringConstraints(strip_whitespace=True, to_upper=True)]
_IMAGE_ENDINGS = (".jpg", ".jpeg", ".png", ".webp")


class Variant(BaseModel):
    """A row names a class, not an image."""

    mcq_id: Annotated[_Words, BeforeValidator(lambda value: str(value) if isinstance(value, int) else value)]
    question_type: Annotated[Condition, BeforeValidator(lambda value: str(value).strip().lower())]
    question: _Words
    options: dict[_Letter, _Words]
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
    """The file of a set such as `cub_with_name` or, failing that, the folder's one excerpt of it."""
    domain, _, setting = name.partition("_")
    stem = f"len_bias_variants_{domain}_hard_{setting}"
    others = sorted(folder.glob(f"{stem}.*json*"))
    return others[0] if len(others) == 1 else folder / f"{stem}.json"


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
        inside = (root / name for name in ("CUB_200_2011/images", "images", "Images"))
        self._root = next(filter(Path.is_dir, inside), root)
        folders = sorted(filter(Path.is_dir, self._root.iterdir()))
        self._folders = {re.sub(r"^\d+\.", "", one.name): one for one in folders} | {
            one.name: one for one in folders
        }

    def images(self, name: str, at_least: int) -> dict[str, Path]:
        """By file name."""
        files = self._folders[name].iterdir() if name in self._folders else []
        images = {
            one.name: one for one in files if one.suffix.lower() in _IMAGE_ENDINGS and one.name[0] != "."
        }
        if not images:
            raise MissingDataError(
                self._folders.get(name, self._root / name), f"the class {name} has no images in {self._root}"
            )
        if len(images) < at_least:
            raise DataError(
                f"images_per_class asks for {at_least}, but {self._folders[name]} has {len(images)}"
            )
        return images

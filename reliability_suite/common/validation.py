"""Strict records, and their validation errors as sentences."""

import difflib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from reliability_suite.common.hashing import hash_values


def beside_config(path: Path, info: ValidationInfo) -> Path:
    """Paths are relative to the file that names them, whose folder is the validation context."""
    return ((info.context or Path()) / path.expanduser()).absolute()


def _not_empty(path: Any) -> Any:
    if isinstance(path, str) and not path.strip():
        raise ValueError('the path is empty; write "." for the folder of this file')
    return path


ConfigPath = Annotated[Path, BeforeValidator(_not_empty), AfterValidator(beside_config)]


def folder_or_hub_id(source: str | None, info: ValidationInfo) -> str | None:
    """A folder beside the config, if there is one of that name."""
    if source is None or info.context is None:
        return source
    folder = beside_config(Path(source), info)
    return str(folder) if folder.exists() or Path(source).exists() else source


FolderOrHubId = Annotated[str, BeforeValidator(_not_empty), AfterValidator(folder_or_hub_id)]


def suggestion(word: str, known: Iterable[str]) -> str:
    """Name the nearest known word, or list them (by their first part) when none is near."""
    names = sorted(known)
    nearest = difflib.get_close_matches(word, names, n=1)
    if nearest:
        return f"did you mean {nearest[0]!r}?"
    return f"known: {', '.join(dict.fromkeys(name.partition('.')[0] for name in names))}"


class StrictModel(BaseModel):
    """A frozen record of settings, in which an unknown key is an error that suggests the nearest one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, dict):
            for key in values:
                if key not in cls.model_fields:
                    raise ValueError(f"unknown key {key!r}; {suggestion(key, cls.model_fields)}")
        return values


def explain(error: ValidationError) -> str:
    """The first problem, with the place where it lies."""
    problem = error.errors()[0]
    place = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "missing":
        return f"{place} is missing"
    if problem["type"] == "value_error":
        message = str(problem["ctx"]["error"])
    else:
        message = f"{problem['msg'][0].lower()}{problem['msg'][1:]}, not {problem['input']!r:.80}"
    return f"{place}: {message}" if place else message


def portable(name: str | None) -> str | None:
    """A model's or file's name without the folders of one machine. A hub id stays whole."""
    return name and re.sub(r"^(live )?(?:/|~|\.\.)(?:.*/(?=.))?", r"\1", name, flags=re.DOTALL)


def portable_id(name: str | None) -> str | None:
    """As `portable`, but two paths with the same last part stay distinct."""
    return name if (short := portable(name)) == name else f"{short}-{hash_values(name)[:8]}"

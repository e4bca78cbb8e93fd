"""A checkpoint's files: finding them, reading their settings, and hashing their content."""

import json
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from reliability_suite.errors import ModelError
from reliability_suite.hashing import hash_file, hash_values
from reliability_suite.validation import explain

Parsed = TypeVar("Parsed", bound=BaseModel)

_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
# Everything that a loader may read, but for the weights.
SETTINGS_FILES = ("*.json", "*.jinja", "*.txt", "*.model", "*.tiktoken")
_TRAINING_RECORDS = ("trainer_state.json", "*results.json")


class Checkpoint:
    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self.folder = folder
        self._versions = self._file_versions()
        self.config = self.read_json("config.json")

    def read_json(self, name: str) -> dict[str, Any]:
        path = self.folder / name
        try:
            content = json.loads(path.read_bytes())
        except FileNotFoundError:
            raise ModelError(f"{path} is missing") from None
        except (OSError, ValueError) as error:
            raise ModelError(f"{path} cannot be read as JSON: {error}") from None
        if not isinstance(content, dict):
            raise ModelError(f"{path} does not hold a JSON object")
        return content

    def parse(self, name: str, shape: type[Parsed]) -> Parsed:
        """The keys of a JSON file that `shape` has fields for, checked."""
        content = self.read_json(name)
        try:
            return shape(**{key: value for key, value in content.items() if key in shape.model_fields})
        except ValidationError as error:
            raise ModelError(f"{self.folder / name}: {explain(error)}") from None

    @cached_property
    def shards(self) -> list[Path]:
        """The weight files, chosen as transformers chooses them."""
        for name in _WEIGHT_FILES:
            if (self.folder / name).is_file():
                shards = [self.folder / name]
                break
            index = self.folder / f"{name}.index.json"
            if index.is_file():
                names = set(self.read_json(index.name).get("weight_map", {}).values())
                shards = [self.folder / shard for shard in sorted(names)]
                for shard in shards:
                    if not shard.is_file():
                        raise ModelError(f"the shard {shard} is missing; {index.name} lists it")
                break
        else:
            raise ModelError(f"{self.folder} holds no weights: no {_WEIGHT_FILES[0]}, nor an index of shards")
        self._versions |= {shard: _version(shard) for shard in shards}
        return shards

    @cached_property
    def digest(self) -> str:
        """A hash of every byte that can change a reply. Names and dates of folders play no part."""
        files = sorted({*self._versions, *self.shards})
        try:
            with ThreadPoolExecutor(8) as pool:
                digests = list(pool.map(hash_file, files))
        except OSError as error:
            raise ModelError(f"{error.filename} cannot be read: {error.strerror}") from None
        self.check_unchanged()
        return hash_values({file.name: digest for file, digest in zip(files, digests, strict=True)})

    def check_unchanged(self) -> None:
        """Stop if a trainer has rewritten a file: new replies would be filed under the old hash."""
        for path, version in self._versions.items():
            if _version(path) != version:
                raise ModelError(f"{path} changed during the run; gate a checkpoint that is finished")

    def _file_versions(self) -> dict[Path, tuple[int, ...] | None]:
        return {
            path: _version(path)
            for pattern in SETTINGS_FILES
            for path in self.folder.glob(pattern)
            if path.is_file() and not any(fnmatch(path.name, record) for record in _TRAINING_RECORDS)
        }


def _version(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns

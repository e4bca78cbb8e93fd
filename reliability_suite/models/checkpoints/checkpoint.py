"""A checkpoint: a folder, and the base models that supply what it lacks."""

from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from reliability_suite.common.hashing import hash_values
from reliability_suite.common.validation import explain
from reliability_suite.errors import ModelError
from reliability_suite.models.checkpoints.folder import Folder, read_json

Parsed = TypeVar("Parsed", bound=BaseModel)

ADAPTER_CONFIG = "adapter_config.json"
NAME_A_BASE = "name the model that it was trained from with --base"


def parse(path: Path, shape: type[Parsed], content: dict[str, Any] | None = None) -> Parsed:
    """Read a settings file, and check it against `shape`."""
    try:
        return shape.model_validate(read_json(path) if content is None else content)
    except ValidationError as error:
        raise ModelError(f"{path}: {explain(error)}") from None


class Checkpoint:
    folder_class = Folder

    def __init__(self, source: str, base: str | None = None) -> None:
        self.name = source
        self.folders = [self.folder_class(source)]  # its own first
        while base := base or self._adapters_base():
            try:
                folder = self.folder_class(base)
            except ModelError as error:
                raise ModelError(
                    f"the base of {self.folders[-1].path} is not at hand: {error}; {NAME_A_BASE}"
                ) from None
            if any(folder.path.samefile(known.path) for known in self.folders):
                break
            self.folders.append(folder)
            base = None
        self.auxiliary_models: list[Folder] = []  # other models that it needs

    @property
    def folder(self) -> Path:
        return self.folders[0].path

    def find(self, *names: str) -> Path | None:
        """One of these files, from the nearest folder that has any."""
        return next(filter(None, (folder.find(*names) for folder in self.folders)), None)

    def locate(self, *names: str) -> Path:
        if path := self.find(*names):
            return path
        own, *bases = self.folders
        advice = (
            f", and {bases[0].path} lacks it too" if bases else f"; if training left it out, {NAME_A_BASE}"
        )
        raise ModelError(f"{own.path / names[0]} is missing{advice}")

    @cached_property
    def config_file(self) -> Path:
        own = self.folders[0]
        if not (self.find("config.json") or own.shards or own.adapter_files):
            raise own.without_weights()
        return self.locate("config.json")

    @cached_property
    def config(self) -> dict[str, Any]:
        return read_json(self.config_file)

    def find_weights(self) -> list[Folder]:
        """Find or download the weights: the folder of a whole model, then those of its adapters."""
        used: list[Folder] = []
        for folder in self.folders:
            used.insert(0, folder)
            if folder.shards and folder.adapter_files:
                raise ModelError(
                    f"{folder.path} holds both whole weights and {folder.adapter_files[0].name}, which may "
                    "already be merged into them; move one of the two away"
                )
            if folder.shards:
                return used
            if not folder.adapter_files:  # never gate the base in its place
                raise folder.without_weights()
            if folder.find(ADAPTER_CONFIG) and not folder.adapter_files[0].name.startswith("adapter_model"):
                raise ModelError(f"{folder.path} is half-written: it has {ADAPTER_CONFIG}, but no adapter")
        raise ModelError(f"{used[0].path} holds only {used[0].adapter_files[0].name}; {NAME_A_BASE}")

    def use_code(self) -> list[Path]:
        """Find or download the folders' Python files, which `digest` then covers. Call it before that."""
        return [path for folder in self.folders for path in folder.code_files]

    @cached_property
    def digest(self) -> str:
        """A hash of every byte that can change a reply. Names and dates of folders play no part."""
        self.find_weights()  # a folder hashes the weights that were asked for
        return hash_values([folder.hashes() for folder in (*self.folders, *self.auxiliary_models)])

    def check_unchanged(self) -> None:
        for folder in (*self.folders, *self.auxiliary_models):
            folder.check_unchanged()

    def _adapters_base(self) -> str | None:
        config = self.folders[-1].find(ADAPTER_CONFIG)
        return read_json(config).get("base_model_name_or_path") if config else None

"""One folder of model files: finding them, hashing them, and noticing when they change."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

from reliability_suite.common.hashing import hash_file
from reliability_suite.data import records
from reliability_suite.errors import DataError, MissingDataError, ModelError
from reliability_suite.models.checkpoints import hub

_WHOLE = ("model.safetensors", "pytorch_model.safetensors", "pytorch_model.bin")
_ADAPTER = ("adapter_model.safetensors", "adapter_model.bin")
# LLaVA's training code saves these beside a LoRA adapter, or alone when only the projector was trained.
_EXTRAS = (
    ("non_lora_trainables.safetensors", "non_lora_trainables.bin"),
    ("mm_projector.safetensors", "mm_projector.bin"),
)
TRAINING_RECORDS = ("trainer_state.json", "*results.json")


def read_json(path: Path) -> dict[str, Any]:
    """Read a settings file, reporting any fault as the model's."""
    try:
        content = records.read_json(path)
    except MissingDataError as error:
        raise ModelError(str(error)) from None
    except DataError as error:
        raise ModelError(f"{path.name} cannot be read as JSON: {error}") from None
    if not isinstance(content, dict):
        raise ModelError(f"{path} does not hold a JSON object")
    return content


class Folder:
    def __init__(self, source: str) -> None:
        self.source = source
        self.path = Path(source).expanduser()
        if self.path.exists() and not self.path.is_dir():
            raise ModelError(f"{self.path} is a file; name the checkpoint's folder")
        self._snapshot = None if self.path.is_dir() else hub.Snapshot(source)
        self.path = self._snapshot.folder if self._snapshot else self.path
        self._target = self.path.resolve()
        self._versions: dict[Path, tuple[int, ...] | None] = {}
        self._use(self._settings_files())

    def find(self, *names: str) -> Path | None:
        found = next((self.path / name for name in names if (self.path / name).is_file()), None)
        if found and found.parent == self.path and _holds_settings(found) and found not in self._versions:
            raise _changed(found)  # it came too late to be hashed
        return found

    @cached_property
    def shards(self) -> list[Path]:
        """The files of a whole model's weights, chosen as transformers chooses them; or none."""
        if self._snapshot:
            self._snapshot.fetch_first([name.replace(".", "*.") for name in _WHOLE])
        for name in _WHOLE:
            if single := self.find(name):
                return self._use([single])
            if index := self.find(f"{name}.index.json"):
                return self._use(self._listed_in(index))
        return []

    @cached_property
    def adapter_files(self) -> list[Path]:
        """The files of adapter weights, which apply on top of a base model's."""
        groups = [_ADAPTER] if self.shards else [_ADAPTER, *_EXTRAS]
        if self._snapshot and not self.shards:
            for names in groups:
                self._snapshot.fetch_first(names)
        return self._use(path for names in groups if (path := self.find(*names)))

    @cached_property
    def code_files(self) -> list[Path]:
        """Its Python files. Asking for them adds them to its hash."""
        if self._snapshot:
            self._snapshot.add("*.py")
        return self._use(sorted(self.path.glob("*.py")))

    def without_weights(self) -> ModelError:
        """Why neither kind of weights is here."""
        if any(self.path.glob("global_step*/*_states.pt")):
            return ModelError(
                f"{self.path} holds DeepSpeed shards; merge them by running "
                "`python zero_to_fp32.py . .` in that folder"
            )
        if shards := sorted(self.path.glob("pytorch_model_fsdp*/*.distcp")) or [*self.path.glob("*.distcp")]:
            return ModelError(
                f"{self.path} holds FSDP shards; merge them with "
                f"`accelerate merge-weights {shards[0].parent} {self.path}`"
            )
        if any(self.path.glob("*model-*-of-*")):
            return ModelError(f"{self.path} is half-written: it holds shards, but not their index")
        return ModelError(f"{self.path} holds no weights: no {_WHOLE[0]}, nor an index of shards")

    def hashes(self) -> dict[str, str]:
        """Hash the settings files, and the weight files that have been asked for."""
        files = sorted(self._versions)
        try:
            with ThreadPoolExecutor(8) as pool:
                digests = list(pool.map(hash_file, files))
        except OSError as error:
            self.check_unchanged()
            raise ModelError(f"{error.filename} cannot be read: {error.strerror}") from None
        self.check_unchanged()
        for late in set(self._settings_files()) - set(files):
            raise _changed(late)
        return {self._key(file): digest for file, digest in zip(files, digests, strict=True)}

    def check_unchanged(self) -> None:
        """Stop if a trainer has rewritten a file: new replies would be filed under the old hash."""
        if (target := self.path.resolve()) != self._target:
            raise ModelError(
                f"{self.path} changed during the run, from {self._target} to {target}; name one of those"
            )
        for path, version in self._versions.items():
            if _version(path) != version:
                raise _changed(path)

    def _settings_files(self) -> list[Path]:
        paths = (path for name in ("", *hub.PROCESSOR_FOLDERS) for path in (self.path / name).glob("*"))
        return [path for path in paths if _holds_settings(path) and path.is_file()]

    def _key(self, file: Path) -> str:
        """A file's name in the hash. A processor's sub-folder repeats the names of the folder's own files."""
        inner = file.parent != self.path and file.parent.name in hub.PROCESSOR_FOLDERS
        return f"{file.parent.name}/{file.name}" if inner else file.name

    def _listed_in(self, index: Path) -> list[Path]:
        listed = read_json(index).get("weight_map")
        if not (isinstance(listed, dict) and listed):
            raise ModelError(f"{index} lists no shards")
        shards = [self.path / name for name in sorted(set(map(str, listed.values())))]
        for shard in shards:
            if not shard.is_file():
                raise ModelError(f"the shard {shard} is missing; {index.name} lists it")
        return shards

    def _use(self, paths: Iterable[Path]) -> list[Path]:
        versions = {path: _version(path) for path in paths}
        self._versions = versions | self._versions
        return list(versions)


def _holds_settings(path: Path) -> bool:
    return any(map(path.match, hub.SETTINGS_FILES)) and not any(map(path.match, TRAINING_RECORDS))


def _changed(path: Path) -> ModelError:
    return ModelError(f"{path} changed during the run; gate a checkpoint that is finished")


def _version(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns

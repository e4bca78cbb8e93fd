"""A checkpoint that an adapter loads. Any of its files may matter, so all are hashed."""

import os
from fnmatch import fnmatch
from pathlib import Path

from reliability_suite.errors import ModelError
from reliability_suite.models.checkpoints import hub
from reliability_suite.models.checkpoints.checkpoint import Checkpoint
from reliability_suite.models.checkpoints.folder import TRAINING_RECORDS, Folder

# What only resumes or records the training, and can be larger than the weights.
_NOT_THE_MODEL = (
    *(".*", "__pycache__", "events.out.tfevents.*", *TRAINING_RECORDS),
    *("optimizer.pt", "optimizer.bin", "optimizer_[0-9]", "*_optim_states.pt", "rng_state*.pth"),
)


class _WholeFolder(Folder):
    def fetch(self) -> None:
        """A hub model may also hold exports for other runtimes, so usual weights are taken alone."""
        if not self._snapshot:
            return
        for weights in (*hub.WEIGHT_FILES, "*"):
            self._snapshot.add(weights)
            if any(self.path.glob(weights)):
                break
        for pattern in (weights, "*.py", *hub.SETTINGS_FILES):
            self._snapshot.add(f"*/{pattern}")

    def hashes(self) -> dict[str, str]:
        # The cache holds whichever files anyone has asked for, and the commit names them all.
        return {"commit": self.path.name} if self._snapshot else super().hashes()

    def _settings_files(self) -> list[Path]:
        if self._snapshot:
            return super()._settings_files()
        files = []
        for parent, folders, names in os.walk(self.path, followlinks=True):
            folders[:] = filter(_may_matter, folders)
            files += [Path(parent, name) for name in filter(_may_matter, names)]
        if not files:
            raise ModelError(f"{self.path} holds no model")
        return files

    def _key(self, file: Path) -> str:
        return file.relative_to(self.path).as_posix()


def _may_matter(name: str) -> bool:
    return not any(fnmatch(name, pattern) for pattern in _NOT_THE_MODEL)


class WholeCheckpoint(Checkpoint):
    folder_class = _WholeFolder

    def find_weights(self) -> list[Folder]:
        """Download what the hub holds. Which files are weights is the adapter's to know."""
        self.use_code()
        for folder in self.folders:
            assert isinstance(folder, _WholeFolder)
            folder.fetch()
        return self.folders[::-1]

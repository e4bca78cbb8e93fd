"""Errors that users can act on. The plugin and the command line show them as one message."""

from pathlib import Path


class ReliabilityError(Exception):
    """Something kept a run from measuring."""


class SettingsError(ReliabilityError, ValueError):
    """An option, a setting or a decoding field is wrong."""


class DataError(ReliabilityError):
    """A dataset, an image or an answer file is missing or malformed."""


class MissingDataError(DataError):
    """A file, a folder or an image is absent. `path` is where it was expected."""

    def __init__(self, path: Path, message: str | None = None) -> None:
        super().__init__(path, message or f"{path} is missing")
        self.path = path

    def __str__(self) -> str:
        return self.args[1]


class ModelError(ReliabilityError):
    """A checkpoint cannot be loaded or decoded."""


class OutOfMemoryError(ModelError):
    """The device has too little memory."""


class JudgeError(ReliabilityError):
    """The judge of language errors cannot be reached, or cannot be trusted."""


class StorageError(ReliabilityError):
    """Traces or results cannot be written."""


def first_line(error: Exception) -> str:
    """Of a library's error, to give as the cause."""
    return str(error).strip().partition("\n")[0] or type(error).__name__

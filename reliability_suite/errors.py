"""Errors that users can act on. The plugin and the command line show them as one message."""


class ReliabilityError(Exception):
    """Something kept a run from measuring."""


class SettingsError(ReliabilityError, ValueError):
    """An option, a setting or a decoding field is wrong."""


class DataError(ReliabilityError):
    """A dataset, an image or an answer file is missing or malformed."""


class ModelError(ReliabilityError):
    """A checkpoint cannot be loaded or decoded."""


class OutOfMemoryError(ModelError):
    """The device has too little memory."""


class JudgeError(ReliabilityError):
    """The judge of language errors cannot be reached, or cannot be trusted."""


class StorageError(ReliabilityError):
    """Traces or results cannot be written."""

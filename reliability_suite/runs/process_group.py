"""The processes that decode one run. They meet only in the trace store."""

import os
import uuid

from reliability_suite.errors import SettingsError
from reliability_suite.results import Counts


class ProcessGroup:
    """The processes that share a run. This base class is a single process."""

    def __init__(self, size: int = 1, name: str | None = None) -> None:
        self.size = size
        self.name = name or uuid.uuid4().hex  # on the logs that it writes

    def prints_preflight(self) -> bool:
        """Whether this process prints the preflight summary. It is asked once."""
        return True

    def shows_progress(self) -> bool:
        return True

    def note(self, counts: Counts) -> None:
        """Take this process's time and image encodings so far."""

    def check(self) -> None:
        """Raise if another process has met an error that ends the run."""


class SilentGroup(ProcessGroup):
    """One process that prints nothing."""

    def prints_preflight(self) -> bool:
        return False

    def shows_progress(self) -> bool:
        return False


class TorchrunGroup(ProcessGroup):
    """The processes of `accelerate launch` or torchrun, which both set these variables."""

    def __init__(self) -> None:
        super().__init__(_number("WORLD_SIZE", 1))
        self.rank, self.local_rank = _number("RANK", 0), _number("LOCAL_RANK", 0)
        self.on_this_machine = _number("LOCAL_WORLD_SIZE", 1)

    def prints_preflight(self) -> bool:
        return self.rank == 0

    def shows_progress(self) -> bool:
        return self.rank == 0


def _number(variable: str, default: int) -> int:
    text = os.environ.get(variable, str(default))
    if not text.isdecimal():
        raise SettingsError(f"the environment variable {variable} is {text!r}, not a whole number")
    return int(text)

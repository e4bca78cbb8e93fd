"""Live output from inside a fixture, where pytest captures it."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from functools import partial

import pytest


class Terminal:
    """The real output streams. Make it outside a test, while pytest's capture is suspended."""

    def __init__(self, config: pytest.Config) -> None:
        self._stdout, self._stderr = sys.stdout, sys.stderr
        self._descriptors = {fd: os.dup(fd) for fd in (1, 2) if config.getoption("capture", None) == "fd"}
        for copy in self._descriptors.values():
            config.add_cleanup(partial(os.close, copy))

    @contextmanager
    def uncaptured(self) -> Iterator[None]:
        with ExitStack() as restore, redirect_stdout(self._stdout), redirect_stderr(self._stderr):
            for fd, real in self._descriptors.items():
                restore.callback(os.close, capturing := os.dup(fd))
                restore.callback(os.dup2, capturing, fd)
                os.dup2(real, fd)
            restore.callback(self._stdout.flush)
            yield

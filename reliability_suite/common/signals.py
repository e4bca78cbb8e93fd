"""Ctrl-C and SIGTERM as one exception, so that a run can say why it ended."""

import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from reliability_suite.errors import ReliabilityError

_NAMES = {signal.SIGINT: "Ctrl-C", signal.SIGTERM: "SIGTERM"}
_DEFAULTS = (signal.SIG_DFL, signal.default_int_handler)
_SECONDS_OF_GRACE = 3  # a scheduler and a launcher may each pass on the same signal

_received: dict[str, float] = {}  # the first signal, and when it came


class Interrupted(KeyboardInterrupt):
    """A signal, as an exception that `except Exception` lets through and that ends pytest's session."""

    __module__ = "builtins"  # so that pytest's banner shows the bare name


def interruption() -> str | None:
    """Why the run is ending, if a signal has come."""
    return next((f"stopped by {name}; run the same command to resume" for name in _received), None)


def check_uninterrupted() -> None:
    """Raise if a signal has come. A finalizer or a library may have swallowed its first exception."""
    for name in _received:
        raise Interrupted(name)


@contextmanager
def interruptible(applies: Callable[[], bool] = lambda: True) -> Iterator[None]:
    """Turn signals into `Interrupted` while `applies`, except those that the host ignores or handles."""
    main_thread, process = threading.current_thread() is threading.main_thread(), os.getpid()
    taken = {sig: before for sig in _NAMES if main_thread and (before := signal.getsignal(sig)) in _DEFAULTS}

    def handle(number: int, frame: FrameType | None) -> None:
        sig = signal.Signals(number)
        if os.getpid() != process or not applies():  # a forked child inherits the handler
            _reraise(sig, taken[sig])
        elif not _received:
            _received[_NAMES[sig]] = time.monotonic()
            check_uninterrupted()
        elif time.monotonic() - min(_received.values()) > _SECONDS_OF_GRACE:
            _reraise(sig, signal.SIG_DFL)

    for sig in taken:
        signal.signal(sig, handle)
    try:
        with _quiet_in_finalizers():
            yield
    finally:
        for sig, before in taken.items():
            if signal.getsignal(sig) is handle:
                signal.signal(sig, before)
        if taken:
            _received.clear()


@contextmanager
def _quiet_in_finalizers() -> Iterator[None]:
    """Hide the traceback of an `Interrupted` that a finalizer drops; `check_uninterrupted` repeats it."""
    before = sys.unraisablehook

    def show(dropped: "sys.UnraisableHookArgs") -> None:
        if dropped.exc_type is not Interrupted:
            before(dropped)

    sys.unraisablehook = show
    try:
        yield
    finally:
        if sys.unraisablehook is show:
            sys.unraisablehook = before


def _reraise(sig: signal.Signals, handler: Callable[[int, FrameType | None], object] | int | None) -> None:
    signal.signal(sig, handler)
    signal.raise_signal(sig)


def cause_of(error: BaseException) -> str:
    """Describe an error in a line. A library may have turned the signal's exception into another."""
    if stopped := interruption():
        return stopped
    if isinstance(error, KeyboardInterrupt):
        return "stopped by Ctrl-C; run the same command to resume"
    if isinstance(error, ReliabilityError | OSError):
        return str(error)
    return f"unexpected {type(error).__name__}: {error}"


def show_if_unexpected(error: BaseException) -> None:
    """Print a traceback, but only for a bug in somebody's code."""
    if not (_received or isinstance(error, KeyboardInterrupt | ReliabilityError | OSError)):
        traceback.print_exception(error)

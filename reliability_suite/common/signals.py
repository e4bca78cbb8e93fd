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
_UNCLAIMED = (signal.SIG_DFL, signal.default_int_handler)
_SECONDS_OF_GRACE = 3  # a scheduler and a launcher may each pass on the same signal

_received: dict[str, float] = {}  # the first signal, and when it came


class Interrupted(KeyboardInterrupt):
    """`except Exception` lets it through, and pytest ends its session for it."""

    __module__ = "builtins"  # so that pytest's banner shows the bare name


def interruption() -> str | None:
    """Why the run is ending, if a signal has come."""
    return next((f"stopped by {name}; run the same command to resume" for name in _received), None)


def check_uninterrupted() -> None:
    """Python drops an exception that is raised in a finalizer, and some libraries swallow it."""
    for name in _received:
        raise Interrupted(name)


@contextmanager
def interruptible(applies: Callable[[], bool] = lambda: True) -> Iterator[None]:
    """A signal that the host ignores or handles stays the host's. So does one that comes unless `applies`."""
    main_thread, process = threading.current_thread() is threading.main_thread(), os.getpid()
    taken = {one: before for one in _NAMES if main_thread and (before := signal.getsignal(one)) in _UNCLAIMED}

    def handle(number: int, frame: FrameType | None) -> None:
        which = signal.Signals(number)
        if os.getpid() != process or not applies():  # a forked child inherits the handler
            _pass_on(which, taken[which])
        elif not _received:
            _received[_NAMES[which]] = time.monotonic()
            check_uninterrupted()
        elif time.monotonic() - min(_received.values()) > _SECONDS_OF_GRACE:
            _pass_on(which, signal.SIG_DFL)

    for one in taken:
        signal.signal(one, handle)
    try:
        with _quiet_in_finalizers():
            yield
    finally:
        for one, before in taken.items():
            if signal.getsignal(one) is handle:
                signal.signal(one, before)
        if taken:
            _received.clear()


@contextmanager
def _quiet_in_finalizers() -> Iterator[None]:
    """Python prints the traceback of what it drops. `check_uninterrupted` raises the signal's again."""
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


def _pass_on(which: signal.Signals, handler: Callable[[int, FrameType | None], object] | int | None) -> None:
    signal.signal(which, handler)
    signal.raise_signal(which)


def cause_of(error: BaseException) -> str:
    """For results and the terminal. A library may have turned the signal's exception into another."""
    if stopped := interruption():
        return stopped
    if isinstance(error, KeyboardInterrupt):
        return "stopped by Ctrl-C; run the same command to resume"
    if isinstance(error, ReliabilityError | OSError):
        return str(error)
    return f"unexpected {type(error).__name__}: {error}"


def show_if_unexpected(error: BaseException) -> None:
    """Only a fault in somebody's code deserves a traceback."""
    if not (_received or isinstance(error, KeyboardInterrupt | ReliabilityError | OSError)):
        traceback.print_exception(error)

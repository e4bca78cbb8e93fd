"""A bar on a terminal, and a line now and then in a log."""

import sys
from typing import NoReturn

from tqdm import tqdm

from reliability_suite.common.signals import check_uninterrupted

_SECONDS_BETWEEN_LOG_LINES = 30


def amount(size: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6)):
        if size >= scale:
            return f"{round(size / scale, 0 if size >= 100 * scale else 1):g} {unit}"
    return f"{size / 1e3:.0f} kB"


def bar(title: str, total: int | None, *, unit: str = "B", done: int = 0) -> "tqdm[NoReturn]":
    check_uninterrupted()  # a signal is lost if it comes while the last bar is being collected
    live = sys.stderr.isatty()
    pause = 0.1 if live else _SECONDS_BETWEEN_LOG_LINES
    return tqdm(
        desc=title,
        total=total,
        initial=done,
        unit=unit,
        unit_scale=unit == "B",
        mininterval=pause,
        maxinterval=pause,
        delay=pause,
        leave=not live,
    )

"""One line of the benchmark's table."""

from typing import NamedTuple


class Finding(NamedTuple):
    work: str
    against: str
    measured: str  # or why it was not
    target: str
    met: bool | None  # None if it was not measured
    detail: str = ""


class OutputsDifferError(Exception):
    """A ratio means nothing unless both sides gave the same replies."""

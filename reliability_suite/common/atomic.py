"""Atomic writes: a file gets its name only once it is whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from reliability_suite.common.hashing import hash_values


def partial_path(target: Path, suffix: str = "part") -> Path:
    """A hidden temporary path beside the target, whose folder may be a link to another disk."""
    target.parent.mkdir(parents=True, exist_ok=True)
    return target.with_name(f".{hash_values(target.name)[:16]}.{suffix}")


@contextmanager
def atomic_write(target: Path, suffix: str = "part") -> Iterator[Path]:
    """Yield a temporary path, which replaces the target if the block succeeds.

    Processes that may write one target at the same time must each pass a `suffix` of their own.
    """
    temporary = partial_path(target, suffix)
    try:
        yield temporary
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)

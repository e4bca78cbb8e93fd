"""Giving a file its final name only once it is whole, and never in place of another."""

import shutil
from collections.abc import Callable
from pathlib import Path

from reliability_suite.common.hashing import hash_values


def unfinished(target: Path) -> Path:
    """Beside the target, since its folder may be a link to another disk, and named as no reader expects."""
    target.parent.mkdir(parents=True, exist_ok=True)
    return target.with_name(f".{hash_values(target.name)[:16]}.part")


def discard(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def put(content: bytes, target: Path, check: Callable[[Path], object]) -> None:
    part = unfinished(target)
    try:
        part.write_bytes(content)
        check(part)
        part.replace(target)
    finally:
        discard(part)


def merge(new: Path, target: Path) -> None:
    """Move in whatever the target lacks. A folder that it lacks arrives whole, in one step."""
    if not target.exists():
        discard(part := unfinished(target))
        shutil.move(new, part)
        part.replace(target)
    elif new.is_dir():
        # Readers notice an absent folder but not a short one, so the absent ones come last.
        for entry in sorted(new.iterdir(), key=lambda entry: not (target / entry.name).exists()):
            merge(entry, target / entry.name)

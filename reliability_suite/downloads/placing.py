"""Moving unpacked files into a dataset's folder, never in place of one that is there."""

import shutil
from pathlib import Path

from reliability_suite.common.atomic import unfinished


def discard(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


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

"""The process of one part: what it is told, and how it reports."""

import json
import sys
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

STANDIN = "standin"  # the module that imitates CUDA in a rehearsal


class CheckFailedError(Exception):
    """A part ran, and found a fault."""


@dataclass
class Job:
    name: str
    rehearsal: bool
    photographs: str | None
    figures: dict[str, Any] = field(default_factory=dict)
    # Each part has a working folder of its own.
    progress: Path = field(default_factory=lambda: Path("progress.json").resolve())

    def record(self, **figures: Any) -> None:
        """Save figures at once, so that they outlive a crash."""
        self.figures |= figures
        self.save()

    def save(self, **ending: str) -> None:
        write_json(self.progress, {"figures": self.figures, **ending})


def write_json(path: Path, content: dict[str, Any]) -> None:
    """A reader never finds half a file."""
    draft = path.with_suffix(".tmp")
    draft.write_text(json.dumps(content, indent=2) + "\n")
    draft.replace(path)


def main(function: str, settings: str) -> None:
    """Run `module:function`, which returns one line for the table or raises."""
    job = Job(**json.loads(settings))
    try:
        if job.rehearsal:
            import_module(STANDIN)
        job.save(summary=resolve_name(function)(job))
    except Exception as error:
        job.save(error=str(error) if isinstance(error, CheckFailedError) else repr(error))
        raise


def command(
    function: str, name: str, *, rehearsal: bool = False, photographs: str | None = None
) -> list[str]:
    settings = json.dumps({"name": name, "rehearsal": rehearsal, "photographs": photographs})
    # With -m, this module would be loaded twice, and there would be two CheckFailedErrors.
    start = f"import sys, {__name__} as job; job.main(*sys.argv[1:])"
    return [sys.executable, "-c", start, function, settings]

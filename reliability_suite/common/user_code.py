"""Calling code that a user wrote."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType

from reliability_suite.common.hashing import hash_values
from reliability_suite.errors import ModelError, ReliabilityError

_NOT_THEIRS = ("site-packages", "reliability_suite", "<frozen", "contextlib")


@contextmanager
def wrap_errors(code: str, kind: type[ReliabilityError] = ModelError) -> Iterator[None]:
    """Turn a failure inside into one message that says where it happened."""
    try:
        yield
    except ReliabilityError:
        raise
    except Exception as error:
        place = ""
        for frame, line in traceback.walk_tb(error.__traceback__):
            if not any(part in frame.f_code.co_filename for part in _NOT_THEIRS):
                place = f" ({frame.f_code.co_filename}, line {line})"
        raise kind(f"{code} raised {type(error).__name__}: {error}{place}") from error


def load_file(file: str) -> ModuleType:
    """Run a file as a module. Cached bytecode could miss an edit, so the source is always read."""
    name = f"users_file_{hash_values(str(Path(file).resolve()))}"
    spec = ModuleSpec(name, SourceFileLoader(name, file), origin=file)
    spec.has_location = True
    module = sys.modules[name] = module_from_spec(spec)
    exec(compile(Path(file).read_bytes(), file, "exec"), vars(module))
    return module

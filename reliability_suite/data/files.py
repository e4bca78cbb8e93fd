"""Finding a file however its name was spelt, and refusing what is no file or too large."""

import os
import stat
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from reliability_suite.errors import DataError, MissingDataError

MIB, GIB = 2**20, 2**30

# Path's own methods raise for a name that is too long, or in a folder that is closed to us.
exists, is_file, is_folder = os.path.exists, os.path.isfile, os.path.isdir


def composed(name: str) -> str:
    """The name in NFC form. macOS and its archives store an accent apart from its letter."""
    return unicodedata.normalize("NFC", name)


def folded(name: str) -> str:
    return composed(name).casefold()


def located(path: Path) -> Path:
    """The path as the disk spells it, which may differ in letter case, accents' encoding and backslashes."""
    if exists(path):
        return path
    found = Path()
    for part in Path(str(path).replace("\\", "/")).parts:
        alike = () if exists(found / part) else _spellings(found).get(folded(part), ())
        if len(alike) > 1:
            raise DataError(f"{found} has no {part}, and both {alike[0]} and {alike[1]} could be it")
        found /= alike[0] if alike else part
    return found


def first_file(candidates: Sequence[Path]) -> Path:
    """The first candidate that is a file or, failing that, the one that an error should name."""
    for paths in (candidates, map(located, candidates)):
        if found := next(filter(is_file, paths), None):
            return found
    return next(filter(exists, candidates), located(candidates[0]))


def subfolders(folder: Path, *names: str) -> list[Path]:
    return list(dict.fromkeys(filter(is_folder, (located(folder / name) for name in names))))


def innermost(folder: Path, *wrappers: str) -> Path:
    """Descend through the folders that archives put around their content, in this order."""
    for wrapper in wrappers:
        folder = next(iter(subfolders(folder, wrapper)), folder)
    return folder


def listing(folder: Path) -> list[Path]:
    """A folder's entries without the hidden ones, such as the `._` files that macOS adds to archives."""
    with reading(folder, str(folder)):
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def json_file(folders: Sequence[Path], name: str) -> Path:
    """The file of exactly this name. One that is only named like it may be an excerpt, or other data."""
    # Windows unpacks objects.json.zip into a folder named objects.json.
    return first_file([folder / inner for folder in folders for inner in (name, f"{name}/{name}")])


def check_file(path: Path, name: str, limit: int) -> None:
    """Refuse what is no regular file, or too large. Opening a pipe would wait for ever."""
    with reading(path, name):
        status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
        raise DataError(f"{name} is {kind}, not a file")
    check_size(status.st_size, name, limit)


def check_size(size: int, name: str, limit: int) -> None:
    if size > limit:
        raise DataError(f"{name} is too large: it has {size:,} bytes, and the limit is {limit // MIB:,} MiB")


@contextmanager
def reading(path: Path, name: str) -> Iterator[None]:
    if "\0" in str(path):
        raise DataError(f"{str(path)!r} cannot be the name of a file")
    try:
        yield
    except FileNotFoundError:
        raise MissingDataError(path, f"{name} is missing") from None
    except OSError as error:
        raise DataError(f"{name} cannot be read: {error.strerror}") from None


def _spellings(folder: Path) -> dict[str, list[str]]:
    try:
        status = folder.stat()
        return _listed(folder.absolute(), status.st_ino, status.st_mtime_ns)
    except (OSError, ValueError):
        return {}


@lru_cache(maxsize=16)  # COCO's folders hold up to 118,287 names, and a sample may lack hundreds
def _listed(folder: Path, *_version: int) -> dict[str, list[str]]:
    spellings: dict[str, list[str]] = {}
    for name in sorted(path.name for path in folder.iterdir()):
        spellings.setdefault(folded(name), []).append(name)
    return spellings

"""Unpacking zip and tar files: plain files only, inside the folder, up to a limit, and all or nothing."""

import gzip
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, NamedTuple

from reliability_suite.downloads.failures import DamagedError
from reliability_suite.downloads.placing import discard, merge, unfinished
from reliability_suite.downloads.progress import amount, bar

MOST_BYTES = 8 * 10**9
MOST_MEMBERS = 500_000


class _Member(NamedTuple):
    name: str
    size: int
    is_folder: bool
    is_file: bool
    open: Callable[[], IO[bytes] | None]


@contextmanager
def wrap_errors(archive: object) -> Iterator[None]:
    try:
        yield
    # zipfile raises RuntimeError for a password or an unknown compression.
    except (
        tarfile.TarError,
        zipfile.BadZipFile,
        gzip.BadGzipFile,
        zlib.error,
        EOFError,
        RuntimeError,
    ) as error:
        reason = str(error).partition("\n")[0].rstrip(":")
        raise DamagedError(f"{archive} is cut short, damaged or no archive: {reason}") from None


def unpack(archive: Path, target: Path, wanted: Sequence[str]) -> None:
    """Add the members that match a pattern. Classes are sampled from their folders, so none arrives short."""
    discard(staging := unfinished(target / "unpacking"))
    try:
        with wrap_errors(archive), bar(f"Unpacking {archive.name}", None) as shown:
            for member in _checked(archive):
                name = PurePosixPath(member.name).as_posix()
                if any(fnmatchcase(name, pattern) for pattern in wanted) and (content := member.open()):
                    (staging / name).parent.mkdir(parents=True, exist_ok=True)
                    with content, (staging / name).open("wb") as file:
                        shutil.copyfileobj(content, file)
                    shown.update(member.size)
        if not staging.exists():
            raise DamagedError(f"{archive} is not the archive expected: it holds no {wanted[0]}")
        merge(staging, target)
    finally:
        discard(staging)


def _checked(archive: Path) -> Iterator[_Member]:
    total = 0
    for count, member in enumerate(_zipped(archive) if archive.suffix == ".zip" else _tarred(archive), 1):
        path = PureWindowsPath(member.name)  # which knows both kinds of separator, and drives
        if path.anchor or ".." in path.parts:
            raise DamagedError(f"{archive} is refused: {member.name!r} would land outside its folder")
        if not (member.is_file or member.is_folder):
            raise DamagedError(f"{archive} is refused: {member.name!r} is a link or a device")
        if (total := total + member.size) > MOST_BYTES or count > MOST_MEMBERS:
            raise DamagedError(
                f"{archive} is refused: it holds over {amount(MOST_BYTES)}, or over {MOST_MEMBERS:,} files"
            )
        if not member.is_folder:
            yield member


def _zipped(path: Path) -> Iterator[_Member]:
    with zipfile.ZipFile(path) as archive:
        for one in archive.infolist():
            plain = not stat.S_ISLNK(one.external_attr >> 16)
            yield _Member(one.filename, one.file_size, one.is_dir(), plain, partial(archive.open, one))


def _tarred(path: Path) -> Iterator[_Member]:
    with tarfile.open(path) as archive:
        for one in archive:
            yield _Member(one.name, one.size, one.isdir(), one.isfile(), partial(archive.extractfile, one))
        # tarfile takes a cut or a bad header for the end. Reading on also makes gzip check its sum.
        rest = archive.fileobj
        assert rest
        rest.seek(archive.offset)
        if rest.read(tarfile.RECORDSIZE * 100)[: tarfile.BLOCKSIZE] != bytes(tarfile.BLOCKSIZE):
            raise EOFError("it has no end mark")

"""Reading zip and tar files safely: unpacking them whole, or taking single images out of a zip."""

import gzip
import io
import shutil
import stat
import tarfile
import threading
import zipfile
import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, NamedTuple

from reliability_suite.common.atomic import partial_path
from reliability_suite.downloads.client import Address, Client, DamagedError, amount, bar
from reliability_suite.errors import first_line

MOST_BYTES = 8 * 10**9
MOST_MEMBERS = 500_000
MOST_PER_READ = 100 * 10**6  # an image, or a zip's table of contents

# zipfile raises RuntimeError for a password or an unknown compression.
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError)


class _Member(NamedTuple):
    name: str
    size: int
    is_folder: bool
    is_file: bool
    open: Callable[[], IO[bytes] | None]


@contextmanager
def _wrap_errors(archive: object) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        reason = first_line(error).rstrip(":")
        raise DamagedError(f"{archive} is cut short, damaged or no archive: {reason}") from None


def unpack(archive: Path, target: Path, wanted: Sequence[str]) -> None:
    """Unpack the members that match a pattern, all or nothing: classes are sampled from their folders."""
    _discard(staging := partial_path(target / "unpacking"))
    try:
        with _wrap_errors(archive), bar(f"Unpacking {archive.name}", None) as shown:
            for member in _checked(archive):
                name = PurePosixPath(member.name).as_posix()
                if any(fnmatchcase(name, pattern) for pattern in wanted) and (content := member.open()):
                    (staging / name).parent.mkdir(parents=True, exist_ok=True)
                    with content, (staging / name).open("wb") as file:
                        shutil.copyfileobj(content, file)
                    shown.update(member.size)
        if not staging.exists():
            raise DamagedError(f"{archive} is not the archive expected: it holds no {wanted[0]}")
        _move_in(staging, target)
    finally:
        _discard(staging)


def _checked(archive: Path) -> Iterator[_Member]:
    """The archive's files. Links, devices, paths outside the folder and a huge total are refused."""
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
        for info in archive.infolist():
            plain = not stat.S_ISLNK(info.external_attr >> 16)
            yield _Member(info.filename, info.file_size, info.is_dir(), plain, partial(archive.open, info))


def _tarred(path: Path) -> Iterator[_Member]:
    with tarfile.open(path) as archive:
        for info in archive:
            yield _Member(
                info.name, info.size, info.isdir(), info.isfile(), partial(archive.extractfile, info)
            )
        # tarfile takes a cut or a bad header for the end. Reading on also makes gzip check its sum.
        rest = archive.fileobj
        assert rest
        rest.seek(archive.offset)
        if rest.read(tarfile.RECORDSIZE * 100)[: tarfile.BLOCKSIZE] != bytes(tarfile.BLOCKSIZE):
            raise EOFError("it has no end mark")


class RemoteFile(io.RawIOBase):
    """A file read by HTTP ranges. zipfile reads one member at a time, so each thread prefetches its own."""

    def __init__(self, client: Client, address: Address) -> None:
        self._client, self._address, self.size = client, address, address.size
        self.name = client.shown(address.url)
        self._position = 0
        self._thread = threading.local()

    def prefetch(self, start: int, end: int) -> None:
        self._thread.prefetched = start, self._range(start, end)

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._position = max(0, (0, self._position, self.size)[whence] + offset)
        return self._position

    def read(self, size: int = -1, /) -> bytes:
        start = self._position
        self._position = end = self.size if size < 0 else min(self.size, start + size)
        first, held = getattr(self._thread, "prefetched", (0, b""))
        if first <= start and end <= first + len(held):
            return held[start - first : end - first]
        return self._range(start, end)

    def _range(self, start: int, end: int) -> bytes:
        if end - start > MOST_PER_READ:
            raise DamagedError(f"{self.name} is refused: it has a part of over {amount(MOST_PER_READ)}")
        return self._client.read(self._address, (start, end)) if start < end else b""


class ZippedImages:
    """Reads a zip's members by file name alone, so their paths never decide where anything is written."""

    def __init__(self, file: Path | RemoteFile) -> None:
        self._file = file
        self.name = str(file) if isinstance(file, Path) else file.name
        with _wrap_errors(self.name):
            self._zip = zipfile.ZipFile(file)
        members = self._zip.infolist()
        self.members = {PurePosixPath(member.filename).name: member for member in members}
        self._starts = sorted(member.header_offset for member in members)
        self._lock = threading.Lock()

    def read(self, name: str) -> bytes:
        member = self.members[name]
        if member.file_size > MOST_PER_READ:
            raise DamagedError(f"{self.name} is refused: its {name} is over {amount(MOST_PER_READ)}")
        if isinstance(self._file, RemoteFile):
            # A member ends where the next starts. The last is left for zipfile to ask for, piece by piece.
            following = bisect_right(self._starts, member.header_offset)
            if following < len(self._starts):
                self._file.prefetch(member.header_offset, self._starts[following])
        with self._lock, _wrap_errors(self.name), self._zip.open(member) as content:
            return content.read(MOST_PER_READ)

    def close(self) -> None:
        self._zip.close()


def _discard(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _move_in(new: Path, target: Path) -> None:
    """Move in whatever the target lacks. A folder that it lacks arrives whole, in one step."""
    if not target.exists():
        _discard(part := partial_path(target))
        shutil.move(new, part)
        part.replace(target)
    elif new.is_dir():
        # Readers notice an absent folder but not a short one, so the absent ones come last.
        for entry in sorted(new.iterdir(), key=lambda entry: not (target / entry.name).exists()):
            _move_in(entry, target / entry.name)

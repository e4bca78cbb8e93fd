"""Taking single images out of a zip, on disk or on a server that sends ranges."""

import io
import threading
import zipfile
from bisect import bisect_right
from pathlib import Path, PurePosixPath

from reliability_suite.downloads.archives import wrap_errors
from reliability_suite.downloads.client import Address, Client
from reliability_suite.downloads.failures import DamagedError
from reliability_suite.downloads.progress import amount

MOST_PER_READ = 100 * 10**6  # an image, or a zip's table of contents


class RemoteFile(io.RawIOBase):
    """zipfile reads one member at a time, so each thread gets its member's bytes ahead of its turn."""

    def __init__(self, client: Client, address: Address, length: int) -> None:
        self._client, self._address, self._length = client, address, length
        self.name = client.shown(address.url)
        self._position = 0
        self._thread = threading.local()

    def hold(self, start: int, end: int) -> None:
        self._thread.held = start, self._range(start, end)

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._position = max(0, (0, self._position, self._length)[whence] + offset)
        return self._position

    def read(self, size: int = -1, /) -> bytes:
        start = self._position
        self._position = end = self._length if size < 0 else min(self._length, start + size)
        first, held = getattr(self._thread, "held", (0, b""))
        if first <= start and end <= first + len(held):
            return held[start - first : end - first]
        return self._range(start, end)

    def _range(self, start: int, end: int) -> bytes:
        if end - start > MOST_PER_READ:
            raise DamagedError(f"{self.name} is refused: it has a part of over {amount(MOST_PER_READ)}")
        return self._client.read_range(self._address, start, end) if start < end else b""


class ZippedImages:
    """Members are found by their file name alone, so their paths never decide where anything is written."""

    def __init__(self, file: Path | RemoteFile) -> None:
        self._file = file
        self.name = str(file) if isinstance(file, Path) else file.name
        with wrap_errors(self.name):
            self._zip = zipfile.ZipFile(file)
        members = self._zip.infolist()
        self.members = {PurePosixPath(one.filename).name: one for one in members}
        self._starts = sorted([*(one.header_offset for one in members), self._zip.start_dir])
        self._turn = threading.Lock()

    def read(self, name: str) -> bytes:
        member = self.members[name]
        if member.file_size > MOST_PER_READ:
            raise DamagedError(f"{self.name} is refused: its {name} is over {amount(MOST_PER_READ)}")
        if isinstance(self._file, RemoteFile):
            following = bisect_right(self._starts, member.header_offset, hi=len(self._starts) - 1)
            self._file.hold(member.header_offset, self._starts[following])
        with self._turn, wrap_errors(self.name), self._zip.open(member) as content:
            return content.read(MOST_PER_READ)

    def close(self) -> None:
        self._zip.close()

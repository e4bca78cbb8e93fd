"""The ways in which a dataset's parts are published: as a file, as an archive, or image by image."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from multiprocessing.pool import ThreadPool
from pathlib import Path
from urllib.parse import quote

from reliability_suite.common.atomic import atomic_write
from reliability_suite.data.images import ImageFile
from reliability_suite.downloads.archives import RemoteFile, ZippedImages, unpack
from reliability_suite.downloads.client import (
    CONNECTIONS,
    Address,
    Client,
    DamagedError,
    FetchError,
    UnreachableError,
    bar,
)
from reliability_suite.errors import DataError

KB, MB = 10**3, 10**6
GITHUB, DRIVE = "https://raw.githubusercontent.com", "https://drive.google.com/file/d"

_FAILURES_BEFORE_GIVING_UP = 10


@dataclass(frozen=True, eq=False, kw_only=True)
class Source(ABC):
    dataset: str
    title: str
    addresses: tuple[Address, ...]
    names_images: bool = False  # the images that a run needs are not known without it

    def landed(self, folder: Path) -> bool:
        """Whether fetching it again could add nothing."""
        return False

    def at_hand(self, folder: Path) -> list[Path]:
        """Its archives that someone has put in the folder."""
        return [path for address in self.addresses if (path := folder / address.name).is_file()]

    def by_hand(self, folder: Path) -> str | None:
        """What to do, if no program can."""
        address = self.addresses[0]
        if address.by_hand and not self.at_hand(folder):
            return f"get it from {address.url}, save it as {folder / address.name}, and fetch again"
        return None

    @abstractmethod
    def fetch(self, client: Client, folder: Path, images: Collection[Path]) -> None: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class Archive(Source):
    wanted: tuple[str, ...]  # patterns of members
    into: str = "."

    def landed(self, folder: Path) -> bool:
        return all((folder / self.into / name).is_file() for name in self.wanted)

    def fetch(self, client: Client, folder: Path, images: Collection[Path]) -> None:
        archive, theirs = folder / self.addresses[0].name, self.at_hand(folder)
        if not theirs:
            client.download(self.addresses[0], archive)
        with _dropped_if_damaged(archive, ours=not theirs):
            unpack(archive, folder / self.into, self.wanted)
        if not theirs:
            archive.unlink()


@dataclass(frozen=True, eq=False, kw_only=True)
class File(Source):
    into: str = "."
    instead: Archive | None = None  # the same data in another form, used if it is at hand
    instead_needs: str = ""  # with this file beside it

    def landed(self, folder: Path) -> bool:
        return self._target(folder).is_file()

    def at_hand(self, folder: Path) -> list[Path]:
        return self.instead.at_hand(folder) if self.instead and (folder / self.instead_needs).exists() else []

    def fetch(self, client: Client, folder: Path, images: Collection[Path]) -> None:
        if self.instead and self.at_hand(folder):
            self.instead.fetch(client, folder, images)
            return
        address, target = self.addresses[0], self._target(folder)
        client.download(address, target, None if address.sha256 else _CHECKS[target.suffix])

    def _target(self, folder: Path) -> Path:
        return folder / self.into / self.addresses[0].name


@dataclass(frozen=True, eq=False, kw_only=True)
class Images(Source):
    """Fetches only the images that are needed, out of its zips or, where they are `served`, one by one."""

    into: str
    each: int  # about, in bytes
    served: str | None = None

    def supplies(self, folder: Path, image: Path) -> bool:
        return image.parent == folder / self.into

    def fetch(self, client: Client, folder: Path, images: Collection[Path]) -> None:
        for archive in self.at_hand(folder):
            with _dropped_if_damaged(archive, ours=False):
                self._take(ZippedImages(archive), images)
        if self.served:
            origin = client.shown(url := self.served)
            self._save(images, lambda name: client.read(Address(url + quote(name), self.each)), origin)
        for address in () if self.served else self.addresses:
            archive = folder / address.name
            if address.by_hand or archive.exists() or not _absent(images):
                continue
            if length := client.length_if_ranged(address):
                self._take(ZippedImages(RemoteFile(client, replace(address, size=length))), images)
            else:
                client.download(address, archive)  # and kept, since a larger sample takes more from it
                with _dropped_if_damaged(archive, ours=True):
                    self._take(ZippedImages(archive), images)
        if absent := _absent(images):
            raise FetchError(f"the archive has no {absent[0].name}; {len(absent)} images are still missing")

    def _take(self, archive: ZippedImages, images: Collection[Path]) -> None:
        with closing(archive):
            self._save([path for path in images if path.name in archive.members], archive.read, archive.name)

    def _save(self, images: Collection[Path], read: Callable[[str], bytes], origin: str) -> None:
        failures: list[FetchError | OSError] = []

        def save(image: Path) -> None:
            hopeless = any(isinstance(error, UnreachableError | OSError) for error in failures)
            if not hopeless and len(failures) < _FAILURES_BEFORE_GIVING_UP:
                try:
                    content = read(image.name)
                    with atomic_write(image) as part:
                        part.write_bytes(content)
                        ImageFile.checked(part)
                except (FetchError, OSError) as error:
                    failures.append(error)
                except DataError:
                    failures.append(FetchError(f"{image.name} from {origin} is not a whole image"))

        absent = _absent(images)
        # Unlike an executor's, these threads do not hold up Ctrl-C while a server is silent.
        with ThreadPool(CONNECTIONS) as pool, bar(self.title, len(absent), unit=" images") as shown:
            for _ in pool.imap_unordered(save, absent):
                shown.update()
        if failures:
            raise failures[0]


def _absent(images: Collection[Path]) -> list[Path]:
    return sorted(image for image in images if not image.exists())


@contextmanager
def _dropped_if_damaged(archive: Path, *, ours: bool) -> Iterator[None]:
    try:
        yield
    except DamagedError as error:
        if not ours:
            raise FetchError(f"{error}; replace it or move it away") from None
        archive.unlink()
        raise


def _check_parquet(path: Path) -> None:
    from pyarrow import parquet

    parquet.read_metadata(path)


_CHECKS: dict[str, Callable[[Path], object]] = {
    ".json": lambda path: json.loads(path.read_bytes()),
    ".parquet": _check_parquet,
}

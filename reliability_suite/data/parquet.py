"""Hugging Face's Parquet files, read where they lie.

An embedded image has a path like any other, `<file>.parquet/<row>/<name>`, which a report can open later.
"""

import atexit
import json
import re
import tempfile
import threading
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from reliability_suite.common.hashing import hash_bytes
from reliability_suite.data.files import GIB, MIB, check_file, is_file, listing, reading, subfolders
from reliability_suite.data.records import read_text, respelt
from reliability_suite.errors import DataError, MissingDataError, StorageError, first_line

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile

MAX_PARQUET_BYTES = 16 * GIB
MAX_PARQUET_ROWS = 1_000_000

_IN_MEMORY = 128 * MIB  # of the images that were unpacked; beyond it they wait in a temporary file
_BATCH_ROWS = 16
_SHARD = re.compile(r"(.*)-(\d{5})-of-(\d{5})")


class ParquetRow(NamedTuple):
    file: Path
    number: int  # from 0
    cells: dict[str, Any]

    @property
    def place(self) -> str:
        return f"{self.file}, row {self.number + 1}"

    def image(self, name: str) -> Path:
        return self.file / str(self.number) / re.split(r"[/\\]", name)[-1]


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def shards(folder: Path, inner: Sequence[str], split: str) -> list[Path]:
    """A split's files, in order, from the first of the inner folders that has any."""
    if is_file(main := folder / "refs" / "main"):  # the Hub's cache
        folder = folder / "snapshots" / read_text(main).strip()
    named = re.compile(rf"{split}(-\d{{5}}(-of-\d{{5}}(-\w+)?)?)?\.parquet", re.IGNORECASE)
    copies = (
        [path for path in listing(copy) if named.fullmatch(path.name)] for copy in subfolders(folder, *inner)
    )
    found = next(filter(None, copies), [])
    numbered = [match for path in found if (match := _SHARD.match(path.name))]
    if len(found) > 1 and (
        len({match[2] for match in numbered}) < len(found)
        or len({match.group(1, 3) for match in numbered}) > 1
    ):
        names = ", ".join(path.name for path in found)
        raise DataError(f"{found[0].parent} has files of more than one copy ({names}); keep one copy")
    if numbered:
        stem, _, count = numbered[0].groups()
        if absent := set(range(int(count))) - {int(match[2]) for match in numbered}:
            path = found[0].with_name(f"{stem}-{min(absent):05}-of-{count}.parquet")
            raise MissingDataError(path)
    return found


def read_parquet(files: Sequence[Path], *wanted: str) -> Iterator[ParquetRow]:
    """Read those of the columns that the files have, with class names for class numbers."""
    for file in files:
        with _opened(file) as table:
            columns = respelt({name: name for name in table.schema_arrow.names}, frozenset(wanted))
            chosen = {key: columns[key] for key in wanted if key in columns}
            classes = _class_names(table)
            rows = table.read(list(chosen.values()), use_threads=False).to_pylist()
        for index, row in enumerate(rows):
            cells = {
                key: classes.get(column, {}).get(row[column], row[column]) for key, column in chosen.items()
            }
            yield ParquetRow(file, index, cells)


def image_names(files: Sequence[Path]) -> Iterator[str | None]:
    """The name that each row's image had as a file, if that was kept."""
    for file in files:
        with _opened(file) as table:
            rows = table.read([f"{_image_column(table, file)}.path"], use_threads=False)
            yield from rows.flatten()[0].to_pylist() if rows.num_columns else [None] * table.metadata.num_rows


def is_embedded(path: Path) -> bool:
    return path.parent.name.isdecimal() and is_parquet(file := path.parent.parent) and is_file(file)


def embedded_image(path: Path) -> bytes:
    return _image_cache().image(path.parent.parent, int(path.parent.name))


class _ImageCache:
    """Keeps the images of each row group that was read, since a sample jumps among the groups."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._store = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        atexit.register(self._store.close)
        self._spans: dict[str, tuple[int, int]] = {}  # by digest, as POPE holds each image 18 times
        self._rows: dict[tuple[int, ...], dict[int, tuple[int, int] | None]] = {}

    def image(self, file: Path, index: int) -> bytes:
        with reading(file, str(file)):
            status = file.stat()
        version = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
        with self._lock:
            rows = self._rows.setdefault((hash(file), *version), {})
            if index not in rows:
                rows.update([(number, self._keep(image)) for number, image in _row_group(file, index)])
            if (span := rows.get(index)) is None:
                raise DataError(f"{file}, row {index + 1} has no embedded image")
            self._store.seek(span[0])
            return self._store.read(span[1])

    def _keep(self, content: bytes | None) -> tuple[int, int] | None:
        if not content:
            return None
        if (digest := hash_bytes(content)) not in self._spans:
            try:
                start = self._store.seek(0, 2)
                self._store.write(content)
                self._store.flush()
            except OSError as error:
                raise StorageError(
                    f"images from Parquet cannot be unpacked in {tempfile.gettempdir()}: {error.strerror}; "
                    "set TMPDIR to a folder with room"
                ) from None
            self._spans[digest] = start, len(content)
        return self._spans[digest]


_image_cache = cache(_ImageCache)


def _row_group(file: Path, index: int) -> Iterator[tuple[int, bytes | None]]:
    """The images of the group that holds this row."""
    with _opened(file) as table:
        sizes = (table.metadata.row_group(group).num_rows for group in range(table.num_row_groups))
        starts = list(accumulate(sizes, initial=0))
        if (group := bisect_right(starts, index) - 1) < table.num_row_groups:
            column = _image_column(table, file)
            batches = table.iter_batches(_BATCH_ROWS, [group], [column], use_threads=False)
            images = (image for batch in batches for image in batch[0].to_pylist())
            for number, image in enumerate(images, starts[group]):
                yield number, image and image["bytes"]


def _image_column(table: "ParquetFile", file: Path) -> str:
    for column in table.schema:
        if column.path.lower() == "image.bytes":
            return column.path.partition(".")[0]
    raise DataError(f"{file} has no column of embedded images, named image")


def _class_names(table: "ParquetFile") -> dict[str, dict[int, str]]:
    recorded = json.loads((table.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
    features = recorded.get("info", {}).get("features", {})
    return {column: dict(enumerate(kind["names"])) for column, kind in features.items() if "names" in kind}


@contextmanager
def _opened(file: Path) -> Iterator["ParquetFile"]:
    from pyarrow import ArrowException
    from pyarrow.parquet import ParquetFile

    check_file(file, str(file), MAX_PARQUET_BYTES)
    # Opened by Python, as pyarrow takes some names for addresses.
    with reading(file, str(file)), file.open("rb") as stream:
        try:
            table = ParquetFile(stream, buffer_size=MIB, pre_buffer=False)
            if (rows := table.metadata.num_rows) > MAX_PARQUET_ROWS:
                raise DataError(f"{file} has {rows:,} rows, and the limit is {MAX_PARQUET_ROWS:,}")
            yield table
        except (ArrowException, OSError, ValueError) as error:
            stream.seek(0)
            if stream.read(24) == b"version https://git-lfs.":
                raise DataError(f"{file} is a Git LFS pointer, not the data; run `git lfs pull`") from None
            raise DataError(f"{file} cannot be read as Parquet: {first_line(error)}") from None

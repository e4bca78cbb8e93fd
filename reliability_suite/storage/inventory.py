"""What a trace store holds, and removing part of it."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import accumulate
from pathlib import Path

from pydantic import ValidationError

from reliability_suite.errors import SettingsError, StorageError
from reliability_suite.storage.log import (
    LABEL,
    LOGS,
    ROOT,
    WRITERS_LOCK,
    Label,
    ReaderLocks,
    intact_lines,
    wrap_store_errors,
)

_LOG_FOLDER = re.compile(r"(judge-|fluency-)?[0-9a-f]{32}")
_ID_DIGITS = 10


@dataclass(frozen=True)
class StoreEntry:
    """One model's traces, one judge's verdicts, or one fluency model's scores."""

    folder: Path
    label: Label
    records: int
    size: int  # in bytes
    last_used: datetime

    @property
    def holds(self) -> str:
        return {"judge": "verdicts", "fluency": "scores"}.get(self.folder.name.partition("-")[0], "traces")

    @property
    def id(self) -> str:
        return self.folder.name[: self.folder.name.find("-") + 1 + _ID_DIGITS]


def entries_in(store: Path) -> list[StoreEntry]:
    """List the store, the most recently used first. It writes nothing."""
    if not store.is_dir():
        raise StorageError(f"there is no trace store at {store}; name one with --store")
    entries = []
    with wrap_store_errors(store):
        for folder in (store / ROOT).iterdir() if (store / ROOT).exists() else ():
            with suppress(FileNotFoundError):  # pruned meanwhile
                if _LOG_FOLDER.fullmatch(folder.name) and not folder.is_symlink() and _files(folder):
                    entries.append(_entry(folder))
    return sorted(entries, key=lambda entry: entry.last_used, reverse=True)


def chosen(
    entries: Sequence[StoreEntry], ids: Collection[str], age: timedelta | None, size_to_keep: int | None
) -> list[StoreEntry]:
    """Choose what to prune: the entries that are named or too old, then the oldest until the rest fit."""
    going = [_named(entries, start) for start in ids]
    if age is not None:
        going += [entry for entry in entries if datetime.now() - entry.last_used > age]
    if size_to_keep is not None:
        rest = [entry for entry in entries if entry not in going]
        totals = accumulate(entry.size for entry in rest)
        going += [entry for entry, total in zip(rest, totals, strict=True) if total > size_to_keep]
    return [entry for entry in entries if entry in going]


def remove(entry: StoreEntry, store: Path) -> bool:
    """Delete an entry. False if a run is using it, or has since it was listed."""
    folder, readers = entry.folder, ReaderLocks(entry.folder)
    with wrap_store_errors(store), readers.guard:
        files = _files(folder)
        if readers.any_held() or (files and _last_used(files) != entry.last_used):
            return False
        for path in (*files, folder / WRITERS_LOCK):
            path.unlink(missing_ok=True)
        with suppress(OSError):  # it holds something that is not ours
            folder.rmdir()
    return True


def _named(entries: Sequence[StoreEntry], start: str) -> StoreEntry:
    matches = [entry for entry in entries if start and entry.folder.name.startswith(start)]
    if len(matches) != 1:
        raise SettingsError(
            f"{start!r} starts {len(matches) or 'none'} of the ids; see `reliability-suite store list`"
        )
    return matches[0]


def _files(folder: Path) -> list[Path]:
    return [*folder.glob(LOGS), *folder.glob(LABEL)]


def _last_used(files: Sequence[Path]) -> datetime:
    return datetime.fromtimestamp(max(path.stat().st_mtime for path in files))


def _entry(folder: Path) -> StoreEntry:
    files, label = _files(folder), Label()
    with suppress(FileNotFoundError, ValidationError):
        label = Label.model_validate_json((folder / LABEL).read_bytes())
    keys = {key for log in folder.glob(LOGS) for key, _ in intact_lines(log, {})}
    return StoreEntry(folder, label, len(keys), sum(path.stat().st_size for path in files), _last_used(files))

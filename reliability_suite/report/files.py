"""Writing results.json, summary.md and report.html."""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from itertools import chain, count
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock

from reliability_suite.common.atomic import atomic_write
from reliability_suite.common.signals import cause_of
from reliability_suite.errors import StorageError
from reliability_suite.probes.items import Item
from reliability_suite.report.layout import report_page
from reliability_suite.report.pages import render, summary
from reliability_suite.report.wording import printable
from reliability_suite.results import Evidence, Results, Study
from reliability_suite.storage.log import try_lock
from reliability_suite.verdict import UNFINISHED, conclude

REPORTS = Path("reports")
EARLIER = "earlier"  # within a run's folder: the runs that it held before
_FILES = ("results.json", "summary.md", "report.html")
_STAMP = "%Y%m%d-%H%M%S"

Content = str | bytes | Iterator[str]


def new_folder(subject: str) -> Path:
    """A folder under reports/ that no other run has."""
    name = re.sub(r"[^\w.-]+", "-", Path(subject).name)[:60]
    return _unused_folder(REPORTS, f"{datetime.now():{_STAMP}}-{name}")


def _unused_folder(parent: Path, stem: str) -> Path:
    for number in count(1):
        folder = parent / (stem if number == 1 else f"{stem}-{number}")
        try:
            folder.mkdir(parents=True)
        except OSError as error:
            if not folder.is_dir():
                raise StorageError(f"the folder {folder} cannot be made: {error.strerror}") from None
        else:
            break
    return folder


def write_report(results: Results, folder: Path | None, thumbnails: Mapping[str, str] | None = None) -> Path:
    """Write a run's files, and return the page's path. `thumbnails` come from an earlier page of it."""
    contents: dict[str, Content] = {
        "report.html": report_page(results, thumbnails),
        "summary.md": summary(results),
        "results.json": chain(_as_json(_outline(results)), "\n"),
    }
    folder = folder or new_folder("demo" if results.demo else results.subject)
    with reserved(folder):
        _move_aside(folder)
        return write_files(contents, folder)


def write_page(name: str, study: Study, folder: Path, more: Mapping[str, str], **content: object) -> Path:
    """Write a study's NAME.html from its template, its NAME.json, and `more` files beside them."""
    page, record = render(f"{name}.html", study=study, **content), study.model_dump_json(indent=2) + "\n"
    return write_files({f"{name}.html": page, f"{name}.json": record, **more}, folder)


def write_files(contents: Mapping[str, Content], folder: Path) -> Path:
    """Write files, replacing none until all are written. Returns the first one's path."""
    folder = folder.absolute()
    with reserved(folder), _writing_in(folder), ExitStack() as stack:
        # The stack unwinds backwards, and the last file, which vouches for the others, must arrive last.
        drafts = {name: stack.enter_context(atomic_write(folder / name)) for name in reversed([*contents])}
        for name, content in contents.items():
            _write(content, drafts[name])
    return folder / next(iter(contents))


def write_error(message: str, folder: Path) -> Path:
    with reserved(folder):
        _move_aside(folder)
        # Even a full disk lets an earlier pass be removed.
        with _writing_in(folder):
            for name in _FILES:
                (folder / name).unlink(missing_ok=True)
        return write_report(conclude(Evidence(error=message), {}), folder)


def _move_aside(folder: Path) -> None:
    """Keep what the folder holds, unless that is only the note of an error."""
    results = folder / _FILES[0]
    with _writing_in(folder):
        if not results.is_file() or _measured_nothing(results):
            return
        stamp = f"{datetime.fromtimestamp(results.stat().st_mtime):{_STAMP}}"
        try:
            start = f"{_unused_folder(folder / EARLIER, stamp)}/"
        except StorageError:  # a full disk has no room for a folder, but files can be renamed
            start = f"{folder / EARLIER}-{stamp}-{uuid4().hex[:4]}-"
        for name in _FILES:
            if (folder / name).exists():
                (folder / name).rename(start + name)
    with suppress(OSError):
        print(printable(f"The run that was in {folder} is kept as {start}{_FILES[0]}"), file=sys.stderr)


def _measured_nothing(results: Path) -> bool:
    try:
        content = json.loads(results.read_bytes())
        return content["verdict"] == "error" and not content["sections"]
    except (ValueError, LookupError, TypeError, RecursionError):
        return False  # somebody else's file, or a damaged one


@contextmanager
def reserved(folder: Path) -> Iterator[None]:
    """Keep other runs out, or one's exit code would stand beside the other's results. It may be nested."""
    path = folder.resolve() / ".reliability-suite.lock"
    lock = FileLock(path, is_singleton=True)
    with ExitStack() as stack:
        with suppress(OSError):  # whatever is written next meets the same error
            if not try_lock(lock):
                raise StorageError(f"another run is writing its results to {folder}; name another --out")
            stack.callback(lock.release)
        try:
            yield
        finally:
            if lock.lock_counter == 1:
                with suppress(OSError):
                    path.unlink()


@contextmanager
def recording_errors(folder: Path | None) -> Iterator[None]:
    """Record whatever stops the work inside, so that an earlier pass is not left in `folder`."""
    if not folder:
        yield
        return
    with reserved(folder):
        write_error(UNFINISHED, folder)
        try:
            yield
        except BaseException as error:
            with suppress(StorageError):
                write_error(cause_of(error), folder)
            raise


@contextmanager
def _writing_in(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise StorageError(f"the results cannot be written to {folder}: {error.strerror}") from None


def _write(content: Content, path: Path) -> None:
    with path.open("wb") as file:
        for part in [content] if isinstance(content, str | bytes) else content:
            file.write(part.encode(errors="backslashreplace") if isinstance(part, str) else part)
        file.flush()
        os.fsync(file.fileno())


def _outline(results: Results) -> dict[str, Any]:
    """The results as plain data, except the items. Converting those as they are written saves memory."""
    emptied = {name: section.model_copy(update={"items": []}) for name, section in results.sections.items()}
    outline = results.model_copy(update={"sections": emptied}).model_dump(mode="json")
    for name, section in results.sections.items():
        outline["sections"][name]["items"] = section.items
    return outline


def _as_json(value: Any, indent: str = "") -> Iterator[str]:
    """Indented JSON, but with each item on one line: a trace would otherwise take hundreds."""
    inner = indent + "  "
    if isinstance(value, dict) and value:
        for number, (key, part) in enumerate(value.items()):
            yield f"{',' if number else '{'}\n{inner}{json.dumps(key)}: "
            yield from _as_json(part, inner)
        yield f"\n{indent}}}"
    elif isinstance(value, list) and value and isinstance(value[0], dict | Item):
        for number, part in enumerate(value):
            plain = part.model_dump(mode="json") if isinstance(part, Item) else part
            yield f"{',' if number else '['}\n{inner}{json.dumps(plain)}"
        yield f"\n{indent}]"
    else:
        yield json.dumps(value)

"""`reliability-suite store`: list the trace store, and prune it."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ByteSize, TypeAdapter, ValidationError

from reliability_suite.cli import show
from reliability_suite.cli.options import SETTINGS, takes
from reliability_suite.common.options import Options
from reliability_suite.errors import SettingsError
from reliability_suite.storage.inventory import StoreEntry, chosen, entries_in, remove

app = typer.Typer(help="List the trace store, and prune it.", no_args_is_help=True)

_MAX_DAYS = 36500


@app.command("list")
@takes(*SETTINGS, "store")
def list_entries(options: Options) -> None:
    """Show each model's traces and each judge's verdicts, the most recently used first."""
    folder = _folder(options)
    entries = entries_in(folder)
    _show(entries)
    show(f"{_total(entries)} in {folder}")


@app.command()
@takes(*SETTINGS, "store")
def prune(
    options: Options,
    ids: Annotated[list[str] | None, typer.Argument(help="Ids from `store list`, or their starts.")] = None,
    unused_days: Annotated[
        int | None,
        typer.Option(min=0, max=_MAX_DAYS, metavar="N", help="Remove what no run has used for N days."),
    ] = None,
    keep: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Remove the least recently used until the rest fit, as in 20GB."),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
) -> None:
    """Remove traces and verdicts, except those that a run is using."""
    if not ids and unused_days is None and keep is None:
        raise SettingsError("say what to remove: ids from `store list`, --unused-days or --keep")
    age = None if unused_days is None else timedelta(days=unused_days)
    size = None if keep is None else _bytes(keep)
    folder = _folder(options)
    stale = chosen(entries_in(folder), ids or [], age, size)
    _show(stale)
    if stale and not yes and not _confirmed(f"Remove {_total(stale)} from {folder}?"):
        raise SettingsError("nothing was removed; answer y, or pass --yes")
    removed = []
    for entry in stale:
        if remove(entry, folder):
            removed.append(entry)
        else:
            typer.secho(f"Kept {entry.id}, which is in use", fg="yellow")
    show(f"Removed {_total(removed)} from {folder}")


def _folder(options: Options) -> Path:
    from reliability_suite.config import load_settings

    return load_settings(options, or_demo=False)[0].store


def _confirmed(question: str) -> bool:
    try:
        return typer.confirm(question)
    except typer.Abort:  # as when there is no terminal to answer from
        typer.echo()
        return False


def _bytes(text: str) -> int:
    try:
        size = TypeAdapter(ByteSize).validate_python(text)
    except ValidationError:
        size = None
    # The parser reads "1,5GB" as 1 byte, and "20" hardly means 20 bytes.
    if size is None or "," in text or (size and not text.strip()[-1].isalpha()):
        raise SettingsError(f"--keep takes a size such as 500MB or 1.5GB, not {text!r}")
    return size


def _readable(size: int) -> str:
    return ByteSize(size).human_readable(decimal=True, separator=" ")


def _total(entries: Sequence[StoreEntry]) -> str:
    size = _readable(sum(entry.size for entry in entries))
    return f"{len(entries)} {'entry' if len(entries) == 1 else 'entries'} ({size})"


def _show(entries: Sequence[StoreEntry]) -> None:
    from reliability_suite.report.terminal import aligned
    from reliability_suite.report.wording import printable

    rows = [
        [
            entry.id,
            f"{entry.last_used:%Y-%m-%d %H:%M}",
            _readable(entry.size),
            f"{entry.records} {entry.holds}",
            *(printable(text) or "-" for text in (entry.label.family, entry.label.dtype, entry.label.name)),
        ]
        for entry in entries
    ]
    if rows:
        typer.echo(
            "\n".join(aligned([["Id", "Last used", "Size", "Holds", "Family", "Dtype", "Name"], *rows]))
        )

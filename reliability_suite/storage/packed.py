"""The file of a pinned baseline: a summary that a reviewer can read in a diff, then the whole run packed."""

import base64
import json
import lzma
from typing import Any

from reliability_suite.errors import DataError

PACKED_FORMAT = "baseline-2"  # the first was a copy of results.json

_MOST_BYTES = 2**30  # unpacked
_DIGITS = 4


def pack(run: dict[str, Any]) -> str:
    """`run` is as results.json has it."""
    summary = {
        "format": PACKED_FORMAT,
        **{key: run[key] for key in ("subject", "step", "created", "verdict", "complete")},
        "items": {name: len(section["items"]) for name, section in run["sections"].items()},
        "gates": {
            name: "known failure" if gate["known_failure"] else gate["status"]
            for name, gate in run["gates"].items()
        },
        "metrics": {
            name: {key: metric[key] and round(metric[key], _DIGITS) for key in ("value", "low", "high", "n")}
            for name, metric in run["metrics"].items()
            if metric["value"] is not None
        },
    }
    sections = {
        name: section | {"items": _columns(section["items"])} for name, section in run["sections"].items()
    }
    whole = json.dumps({"summary": summary, "run": run | {"sections": sections}}, separators=(",", ":"))
    packed = base64.b64encode(lzma.compress(whole.encode(), preset=8)).decode()
    return _lines(summary | {"packed": packed}) + "\n"


def unpack(content: dict[str, Any], source: str) -> dict[str, Any]:
    """The run, as results.json has it."""
    try:
        reader = lzma.LZMADecompressor(lzma.FORMAT_XZ, memlimit=_MOST_BYTES)
        whole = reader.decompress(base64.b64decode(content["packed"], validate=True), _MOST_BYTES)
        if not reader.eof:
            raise ValueError("it is cut short, or unpacks to over 1 GiB")
        stored = json.loads(whole)
        summary, run = stored["summary"], stored["run"]
        for section in run["sections"].values():
            section["items"] = _rows(section["items"])
    except (lzma.LZMAError, LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise DataError(
            f"{source} is damaged: its packed part cannot be read ({error}); pin the run again"
        ) from None
    # What a reviewer approved must be what gates the next run.
    if content != summary | {"packed": content["packed"]}:
        raise DataError(
            f"{source} was edited or merged: its summary is not its packed part's; pin the run again"
        )
    return run


def _lines(value: Any, indent: str = "") -> str:
    """JSON with each metric on a line of its own."""
    if not isinstance(value, dict) or len(indent) > 2:
        return json.dumps(value)
    lines = (f"\n{indent}  {json.dumps(key)}: {_lines(part, indent + '  ')}" for key, part in value.items())
    return f"{{{','.join(lines)}\n{indent}}}"


def _columns(rows: list[Any]) -> Any:
    """Objects that have the same keys, as an object of lists. Like values side by side compress better."""
    if not rows or not all(isinstance(row, dict) and row and row.keys() == rows[0].keys() for row in rows):
        return rows
    return {key: _columns([row[key] for row in rows]) for key in rows[0]}


def _rows(columns: Any) -> list[Any]:
    if isinstance(columns, list):
        return columns
    return [dict(zip(columns, row, strict=True)) for row in zip(*map(_rows, columns.values()), strict=True)]

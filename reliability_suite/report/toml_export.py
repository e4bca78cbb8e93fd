"""Exporting a run's settings as TOML, so that it can be repeated."""

from collections.abc import Mapping
from typing import Any

import tomli_w


def as_toml(stored: Mapping[str, Any]) -> str:
    """A run's stored settings as a config file. `limit` is an option, which no file holds."""
    text = tomli_w.dumps(_without_unset({**stored, "limit": None})).strip()
    # tomli-w leaves some terminal codes as they are, and the page's own escapes are not TOML.
    return "".join(char if char.isprintable() or char == "\n" else f"\\U{ord(char):08x}" for char in text)


def toml_value(text: str) -> str:
    return as_toml({"value": text}).removeprefix("value = ")


def _without_unset(value: Any) -> Any:
    """Drop None, which TOML cannot hold, and the tables that are then empty."""
    if isinstance(value, dict):
        return {key: kept for key, part in value.items() if (kept := _without_unset(part)) not in (None, {})}
    return [_without_unset(part) for part in value if part is not None] if isinstance(value, list) else value

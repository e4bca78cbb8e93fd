"""The settings that repeat a run, as TOML."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from reliability_suite.config import Settings


def as_toml(stored: Mapping[str, Any]) -> str:
    """A run's stored settings as a config file, less the options that none holds."""
    settings = {key: value for key, value in stored.items() if key in Settings.model_fields}
    tables = {name: value for name, value in settings.items() if isinstance(value, dict)}
    blocks = ["\n".join(_entries({key: value for key, value in settings.items() if key not in tables}))]
    for name, table in tables.items():
        if lines := list(_entries(table)):
            blocks.append("\n".join([f"[{name}]", *lines]))
    return "\n\n".join(blocks).strip()


def _entries(table: Mapping[str, Any]) -> Iterator[str]:
    for key, value in table.items():
        if value is not None and (written := toml_value(value)) != "{  }":
            bare = re.fullmatch(r"[A-Za-z0-9_-]+", key)
            yield f"{key if bare else toml_value(key)} = {written}"


def toml_value(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_entries(value))} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml_value, value))}]"
    written = json.dumps(value, ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in written)

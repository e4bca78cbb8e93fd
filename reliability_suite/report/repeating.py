"""The command and the settings that repeat a run, fit to be forwarded."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from reliability_suite.config import Settings

_HIDDEN = "[hidden]"
_SECRET_NAME = r"(?:[\w.-]*[-_.])?(?:token|secret|password|passwd|key|apikey|auth|credentials?)"
_VALUE = r"""(?:'[^']*'|"[^"]*"|[^\s'"])+"""
_SECRETS = (
    rf"(?i)((?<=')-*{_SECRET_NAME}=)(?:'\"'\"'|[^'])+",  # an argument that is quoted as a whole
    rf"(?i)((?<!\S)(?:-*{_SECRET_NAME}=|-+{_SECRET_NAME} (?!--))){_VALUE}",
    rf"(?i)([?&]{_SECRET_NAME}=)[^\s&']+",
    r"(://)[^\s/]+(?=@)",
    r"()(?<![\w-])(?:hf_[A-Za-z0-9]{30,}|sk-[\w-]{20,})",
)


def without_secrets(command: str) -> str:
    """A run inside a training script records that script's arguments, which may hold a key."""
    for pattern in _SECRETS:
        command = re.sub(pattern, rf"\1{_HIDDEN}", command)
    return command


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

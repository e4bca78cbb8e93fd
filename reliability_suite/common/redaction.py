"""Hiding secrets in a command line or an error, which results record and people forward."""

import re

_HIDDEN = "[hidden]"
_SECRET_NAME = (
    r"(?:[\w.-]*[-_.])?(?:(?:access|auth|api)?token|secret|password|passwd|key|apikey|auth|credentials?)"
)
_VALUE = r"""(?:'[^']*'|"[^"]*"|[^\s'"])+"""
_TELLING_PART = 8  # characters of a key
_SECRETS = (
    rf"(?i)((?<=')-*{_SECRET_NAME}=)(?:'\"'\"'|[^'])+",  # an argument that is quoted as a whole
    rf"(?i)((?<!\S)(?:-*{_SECRET_NAME}=|-+{_SECRET_NAME} (?!--))){_VALUE}",
    rf"(?i)([?&]{_SECRET_NAME}=)[^\s&']+",
    rf"""(?i)((?<=[=,{{ ]){_SECRET_NAME} ?= ?)(?:"[^"]*"|[^\s,}}']+)""",  # in --set, or in its table
    r"""(api_key_env ?= ?"?)(?!"|\s|[A-Z_][A-Z0-9_]*(?![^\s'",}]))[^\s'",}]+""",  # a key in place of its name
    r"(://)(?:[^\s/:]+:\S+|[^\s/]+)(?=@)",
    r"""(?i)((?:model|path|url)(?: ?= ?| )['"]?https?://[^\s?#']*[?#])[^\s']+""",  # an endpoint's query
    r"()(?<![\w-])(?:hf_[A-Za-z0-9]{30,}|sk-[\w-]{20,})",
)


def without_secrets(command: str) -> str:
    """Hide keys and passwords. A run inside a training script records that script's arguments."""
    for pattern in _SECRETS:
        command = re.sub(pattern, rf"\1{_HIDDEN}", command)
    return command


def without_key(text: str, key: str) -> str:
    """Hide each word that quotes the key or a part of it. A server may echo it shortened or escaped."""
    if not key:
        return text
    if len(key) <= _TELLING_PART:
        return re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", "[key]", text)
    parts = {key[start : start + _TELLING_PART] for start in range(len(key) - _TELLING_PART + 1)}
    whole = text.replace(key, "[key]")
    return re.sub(r"\S+", lambda word: "[key]" if any(part in word[0] for part in parts) else word[0], whole)

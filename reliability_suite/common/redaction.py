"""Hiding secrets in a command line, which results record and people forward."""

import re

_HIDDEN = "[hidden]"
_SECRET_NAME = r"(?:[\w.-]*[-_.])?(?:token|secret|password|passwd|key|apikey|auth|credentials?)"
_VALUE = r"""(?:'[^']*'|"[^"]*"|[^\s'"])+"""
_SECRETS = (
    rf"(?i)((?<=')-*{_SECRET_NAME}=)(?:'\"'\"'|[^'])+",  # an argument that is quoted as a whole
    rf"(?i)((?<!\S)(?:-*{_SECRET_NAME}=|-+{_SECRET_NAME} (?!--))){_VALUE}",
    rf"(?i)([?&]{_SECRET_NAME}=)[^\s&']+",
    rf"""(?i)((?<=[=,{{ ]){_SECRET_NAME} ?= ?)(?:"[^"]*"|[^\s,}}']+)""",  # in --set, or in its table
    r"""(api_key_env ?= ?"?)(?!"|\s|[A-Z_][A-Z0-9_]*(?![^\s'",}]))[^\s'",}]+""",  # a key in place of its name
    r"(://)[^\s/]+(?=@)",
    r"()(?<![\w-])(?:hf_[A-Za-z0-9]{30,}|sk-[\w-]{20,})",
)


def without_secrets(command: str) -> str:
    """Hide keys and passwords. A run inside a training script records that script's arguments."""
    for pattern in _SECRETS:
        command = re.sub(pattern, rf"\1{_HIDDEN}", command)
    return command

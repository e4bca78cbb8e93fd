"""Filling a prompt's slots."""

import re


def fill(prompt: str, /, **slots: str) -> str:
    """Put each value in place of its `{name}`. Other braces are text, and so are any in a value."""
    return re.sub(rf"\{{({'|'.join(slots)})\}}", lambda match: slots[match[1]], prompt)

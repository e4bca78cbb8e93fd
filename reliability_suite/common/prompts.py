"""Filling a prompt's slots."""

import re

from pydantic import AfterValidator


def fill(prompt: str, /, **slots: str) -> str:
    """Put each value in place of its `{name}`. Other braces are text, and so are any in a value."""
    return re.sub(rf"\{{({'|'.join(slots)})\}}", lambda match: slots[match[1]], prompt)


def holding(*slots: str) -> AfterValidator:
    """Validate that a prompt has these {slots}."""

    def check(prompt: str) -> str:
        for slot in slots:
            if f"{{{slot}}}" not in prompt:
                raise ValueError(f"it must contain {{{slot}}}")
        return prompt

    return AfterValidator(check)

"""The settings that name an OpenAI-compatible endpoint. They are stored, so none may hold a secret."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from reliability_suite.errors import SettingsError


def is_url(source: object) -> bool:
    return isinstance(source, str) and source.lstrip().lower().startswith(("http://", "https://"))


def base_url(url: str) -> str:
    """Check an endpoint's address, and drop its ending. No error quotes it."""
    if re.search(r"[@?#]", url):
        raise SettingsError(
            "the address must hold no password or query; name a key's variable in api_key_env"
        )
    try:
        parts = urlsplit(url)
        sound = is_url(url) and parts.hostname and parts.port != 0 and url.isprintable() and " " not in url
    except ValueError:
        sound = False
    if not sound:
        raise SettingsError("it must be an address such as http://localhost:8000/v1")
    return url.rstrip("/").removesuffix("/chat/completions")


def _names_a_variable(name: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise ValueError("it must be the name of an environment variable, in capitals, and not the key")
    return name


BaseUrl = Annotated[str, AfterValidator(base_url)]
KeyVariable = Annotated[str, AfterValidator(_names_a_variable)]
Timeout = Annotated[float, Field(gt=0)]
Retries = Annotated[int, Field(ge=0, strict=True)]

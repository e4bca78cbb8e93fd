"""An OpenAI-compatible chat endpoint. Only the one that the settings name is ever contacted."""

import os
import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from reliability_suite.common.validation import StrictModel
from reliability_suite.errors import JudgeError

_WORTH_RETRYING = (408, 409, 429, 500, 502, 503, 504)
_LONGEST_WAIT = 120  # seconds
_BACKOFF = 1.0


class JudgeSettings(StrictModel):
    """All of these are stored with the results, so none may hold a secret."""

    url: str
    """The base URL of the judge's endpoint, such as `https://api.openai.com/v1`."""
    model: Annotated[str, Field(min_length=1)]
    """The name of the judge's model at that endpoint."""
    api_key_env: str | None = None
    """The environment variable that holds the API key, which is never stored or shown (default: no key is
    sent)."""
    max_tokens: Annotated[int, Field(ge=1, strict=True)] = 512
    """The maximum number of tokens in a verdict, which you should raise for a judge that reasons."""
    timeout: Annotated[float, Field(gt=0)] = 60
    """The timeout of each request, in seconds."""
    retries: Annotated[int, Field(ge=0, strict=True)] = 6
    """The number of retries, with growing waits, after a rate limit, a server error or a timeout."""
    concurrency: Annotated[int, Field(ge=1, le=64, strict=True)] = 4
    """The number of requests that are in flight at once."""

    @field_validator("url")
    @classmethod
    def _is_a_plain_address(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("it must be an address such as http://localhost:8000/v1")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError("it must hold no password or query; name a key's variable in api_key_env")
        return url.rstrip("/").removesuffix("/chat/completions")

    @field_validator("api_key_env")
    @classmethod
    def _names_a_variable(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise ValueError("it must be the name of an environment variable, in capitals, and not the key")
        return name


class Endpoint:
    def __init__(self, settings: JudgeSettings) -> None:
        self._settings = settings
        self._key = os.environ.get(settings.api_key_env, "").strip() if settings.api_key_env else ""
        if settings.api_key_env and not (self._key and self._key.isascii() and self._key.isprintable()):
            raise JudgeError("the variable that language.judge.api_key_env names is not set to a key")

    def ask(self, messages: list[dict[str, str]]) -> str:
        """The reply's text, which is empty if the model wrote none."""
        import requests
        from requests.adapters import HTTPAdapter
        from urllib3 import Retry

        settings = self._settings
        retry = Retry(
            settings.retries,
            connect=min(settings.retries, 2),
            allowed_methods=None,
            status_forcelist=_WORTH_RETRYING,
            raise_on_status=False,
            backoff_factor=_BACKOFF,
            retry_after_max=_LONGEST_WAIT,
        )
        body = {
            "model": settings.model,
            "messages": messages,
            "temperature": 0,
            "max_tokens": settings.max_tokens,
        }
        try:
            with requests.Session() as session:
                session.mount(f"{urlsplit(settings.url).scheme}://", HTTPAdapter(max_retries=retry))
                response = session.post(
                    f"{settings.url}/chat/completions",
                    json=body | {"stream": False},
                    headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
                    timeout=settings.timeout,
                    allow_redirects=False,
                )
        except requests.RequestException as error:
            late = "timed out" in str(error)
            raise self._failure(
                f"did not answer within {settings.timeout:g} s"
                if late
                else f"cannot be reached ({type(error).__name__})"
            ) from None
        if response.status_code != requests.codes.ok:
            # A refusal of a key often quotes part of it.
            said = "" if response.status_code in (401, 403) else response.text
            raise self._failure(f"answered {response.status_code} {response.reason}", said)
        try:
            return self._without_key(str(response.json()["choices"][0]["message"].get("content") or ""))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise self._failure("did not send a chat completion", response.text) from None

    def _failure(self, what: str, said: str = "") -> JudgeError:
        quoted = " ".join(self._without_key(said).split())[:200]
        return JudgeError(
            f"the judge at {self._settings.url} {self._without_key(what)}{': ' if quoted else ''}{quoted}"
        )

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self._key else text

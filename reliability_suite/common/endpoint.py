"""The client of an OpenAI-compatible endpoint, for a served model and for the judge.

Import it only where it is used, since importing `openai` takes a third of a second.
"""

import os
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Protocol, TypeVar

import httpx2
import openai
from pydantic import AliasChoices, BaseModel, Field, ValidationError, field_validator

from reliability_suite.common.redaction import without_key
from reliability_suite.errors import ReliabilityError, first_line

_CONNECT_SECONDS = 10
_LISTING_SECONDS, _LISTING_RETRIES = 30, 2
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
_SHORTEST_REAL_KEY = 12  # a placeholder such as "none" may be a word of a reply

Shape = TypeVar("Shape", bound=BaseModel)


class EndpointSettings(Protocol):
    @property
    def api_key_env(self) -> str | None: ...
    @property
    def timeout(self) -> float: ...
    @property
    def retries(self) -> int: ...


class Message(BaseModel):
    content: str | None = None
    refusal: str | None = None
    reasoning: Any = Field(None, validation_alias=AliasChoices("reasoning_content", "reasoning"))

    @field_validator("content", mode="before")
    @classmethod
    def _joined(cls, content: Any) -> Any:
        """Some servers send the text in parts."""
        if not isinstance(content, list):
            return content
        texts = [
            part.get("text") for part in content if isinstance(part, dict) and part.get("type") == "text"
        ]
        return "".join(text for text in texts if isinstance(text, str)) or None


class Choice(BaseModel):
    message: Message
    finish_reason: str | None = None


class _Completion(BaseModel):
    choices: list[Choice] = Field(min_length=1)


class _Listed(BaseModel):
    id: str


class _Listing(BaseModel):
    data: list[_Listed]


class _NeverReachedError(openai.OpenAIError):
    """The `openai` client does not retry an error of its own kind."""


class _HttpClient(httpx2.Client):
    """Sends our headers alone. The `openai` client adds keys and headers from OPENAI_* variables."""

    def __init__(self, key: str) -> None:
        super().__init__(
            headers={"Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {key}"} if key else {}),
            follow_redirects=False,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
            mounts={f"all://{host}": None for host in _LOOPBACK},  # never through a proxy
        )
        self._reached = False

    def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        ours = self.build_request(
            request.method, request.url, content=request.content, extensions=request.extensions
        )
        try:
            response = super().send(ours, **options)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            if self._reached:  # it may be restarting
                raise
            raise _NeverReachedError from error
        self._reached = True
        return response


class Endpoint:
    """It contacts `url` alone, and sends no key but the one in `api_key_env`. Threads may share it.

    A failure is an `error` that calls the server `title`, and names settings of the `table`.
    """

    def __init__(
        self, url: str, settings: EndpointSettings, title: str, table: str, error: type[ReliabilityError]
    ) -> None:
        self._title, self._table, self._error = f"{title} at {url}", table, error
        self._url, self._timeout, self._retries = url, settings.timeout, settings.retries
        api_key_env = settings.api_key_env
        self._key = os.environ.get(api_key_env, "").strip() if api_key_env else ""
        if api_key_env and not (self._key and self._key.isascii() and self._key.isprintable()):
            raise error(f"the variable that {table}.api_key_env names is not set to a key")
        self._renamed: dict[str, str] = {}
        try:
            self._client = openai.OpenAI(base_url=url, api_key="unused", http_client=_HttpClient(self._key))
        except (httpx2.InvalidURL, ImportError, OSError, ValueError) as cause:  # as from a proxy's variable
            raise self.failure(f"cannot be reached ({first_line(cause)})") from None
        weakref.finalize(self, self._client.close).atexit = False

    def models(self, *, optional: bool = False) -> list[str]:
        """The names that the server lists. If that is `optional`, one that will not say lists none."""
        seconds = min(self._timeout, _LISTING_SECONDS)
        options = _options(seconds, min(self._retries, _LISTING_RETRIES))
        with self._explained(seconds), suppress(*[openai.APIStatusError, ReliabilityError] * optional):
            response = self._client.get("/models", cast_to=httpx2.Response, options=options)
            return [model.id for model in self._read(response, _Listing, "a list of models").data]
        return []

    def chat(self, body: Mapping[str, object], about: str = "") -> Choice:
        """Ask for one chat completion. `about` describes the request in an error."""
        with self._explained(self._timeout, about):
            try:
                response = self._post(body)
            except openai.BadRequestError as error:
                # OpenAI's newer models know only the new name, and older servers ignore it.
                if (error.param, error.code) != ("max_tokens", "unsupported_parameter"):
                    raise
                self._renamed = {"max_tokens": "max_completion_tokens"}
                response = self._post(body)
        choice = self._read(response, _Completion, f"a chat completion{about}").choices[0]
        if choice.message.content and len(self._key) >= _SHORTEST_REAL_KEY:
            choice.message.content = choice.message.content.replace(self._key, "[key]")
        return choice

    def failure(self, what: str, said: str = "") -> ReliabilityError:
        """An error about this server, with the start of what it `said`."""
        quoted = " ".join(without_key(said[:4000], self._key).split())[:300]
        return self._error(f"{self._title} {without_key(what, self._key)}{': ' if quoted else ''}{quoted}")

    def _post(self, body: Mapping[str, object]) -> httpx2.Response:
        fields = {self._renamed.get(name, name): value for name, value in body.items()} | {"stream": False}
        options = _options(self._timeout, self._retries)
        return self._client.post("/chat/completions", body=fields, cast_to=httpx2.Response, options=options)

    def _read(self, response: httpx2.Response, shape: type[Shape], name: str) -> Shape:
        try:
            return shape.model_validate_json(response.content)
        except ValidationError:
            raise self.failure(f"did not send {name}", _said(response)) from None

    @contextmanager
    def _explained(self, seconds: float, about: str = "") -> Iterator[None]:
        try:
            yield
        except openai.APIStatusError as error:
            raise self._refusal(error.response, about) from None
        except (openai.APIConnectionError, _NeverReachedError) as error:
            cause = error.__cause__ if isinstance(error.__cause__, Exception) else error
            if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
                raise self.failure("cannot be reached", first_line(cause)) from None
            if isinstance(error, openai.APITimeoutError):
                raise self.failure(f"did not answer within {seconds:g} s{about}") from None
            raise self.failure(f"broke off the connection{about}", first_line(cause)) from None

    def _refusal(self, response: httpx2.Response, about: str) -> ReliabilityError:
        status = f"answered {response.status_code} {response.reason_phrase}".rstrip()
        if response.status_code in (401, 403):  # its words often quote part of the key
            advice = "check the key in" if self._key else "if it needs a key, set"
            return self.failure(f"{status}; {advice} {self._table}.api_key_env")
        if response.is_redirect:
            return self.failure(f"{status}; redirects are not followed, so give the final address")
        if response.status_code in (404, 405) and not self._url.endswith("/v1"):
            return self.failure(f"{status} (the address usually ends in /v1)", _said(response))
        return self.failure(status + about, _said(response))


def _options(seconds: float, retries: int) -> openai.RequestOptions:
    return {
        "timeout": httpx2.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS)),
        "max_retries": retries,
    }


def _said(response: httpx2.Response) -> str:
    """The message of an error, in the forms that servers give it, or otherwise the whole body."""
    try:
        said = response.json()
    except (ValueError, RecursionError):
        return response.text
    for name in ("error", "message", "detail"):
        if isinstance(said, dict) and said.get(name):
            said = said[name]
    return str(said)

"""The settings of the judge's endpoint."""

from typing import Annotated

from pydantic import Field

from reliability_suite.common.endpoint_settings import BaseUrl, KeyVariable, Retries, Timeout
from reliability_suite.common.validation import StrictModel


class JudgeSettings(StrictModel):
    """All of these are stored with the results, so none may hold a secret."""

    url: BaseUrl
    """The base URL of the judge's endpoint, such as `https://api.openai.com/v1`."""
    model: Annotated[str, Field(min_length=1)]
    """The name of the judge's model at that endpoint."""
    api_key_env: KeyVariable | None = None
    """The environment variable that holds the API key, which is never stored or shown (default: no key is
    sent)."""
    max_tokens: Annotated[int, Field(ge=1, strict=True)] = 512
    """The maximum number of tokens in a verdict, which you should raise for a judge that reasons."""
    timeout: Timeout = 60
    """The timeout of each request, in seconds."""
    retries: Retries = 6
    """The number of retries, with growing waits, after a rate limit, a server error or a timeout."""
    concurrency: Annotated[int, Field(ge=1, le=64, strict=True)] = 4
    """The number of requests that are in flight at once."""

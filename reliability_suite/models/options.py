"""How to load and run a model."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue, field_validator

from reliability_suite.common.endpoint_settings import KeyVariable, Retries, Timeout
from reliability_suite.common.validation import ConfigPath, StrictModel
from reliability_suite.models.description import Description

DType = Literal["float32", "bfloat16", "float16"]
Source = Annotated[str, Field(min_length=1)]  # a folder or a hub id

FACTORY_NAME = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")
MMADA_DEFAULTS: dict[str, Any] = {"resolution": 512, "fit": "crop", "template": "chat"}
SERVER_OPTIONS = frozenset(
    {"name", "api_key_env", "revision", "extra_body", "concurrency", "timeout", "retries"}
)

# The fields of a request that a run decides and records, each with the setting for it, if there is one.
_OWN_FIELDS = {
    "model": "model.name",
    "max_tokens": "decoding.length",
    "max_completion_tokens": "decoding.length",
    **{name: f"decoding.{name}" for name in ("temperature", "top_p", "seed")},
    **dict.fromkeys(("messages", "stream", "n")),
}
_CREDENTIAL = re.compile(
    r"(?i)api[-_]?key|authorization|password|secret|(access|auth|api)[-_]?token|^(key|token)$"
)


class ModelOptions(StrictModel):
    device: str | None = None
    """The device, `cpu`, `cuda` or `cuda:N`. By default, the GPU when there is one."""
    dtype: DType | None = None
    """The dtype of the weights, `float32`, `bfloat16` or `float16`. By default, `bfloat16` on a GPU and
    `float32` otherwise."""
    batch_size: Annotated[int, Field(ge=1, strict=True)] | None = None
    """The maximum number of replies that are decoded together, which by default is chosen automatically."""
    base: Source | None = None
    """The model that supplies what a fine-tune's folder lacks. By default, the base that a LoRA adapter
    names."""
    adapter: str | None = None
    """The factory of an adapter (`package.module:factory`) that loads the checkpoint in place of our
    loaders."""
    system_prompt: str | None = None
    """The text of the system turn. By default, the model family's."""
    template: str | None = None
    """For a masked family, the whole prompt with the placeholders `{image}` and `{prompt}` (default: the
    checkpoint's); for MMaDA, `chat` (the default), `evalkit` or the text after the image."""
    processor: dict[str, JsonValue] = Field(default_factory=dict)
    """Overrides of the checkpoint's image settings, such as `max_pixels`, or `image_aspect_ratio` and
    `image_grid_pinpoints`."""
    steering: ConfigPath | None = None
    """A steering file from `reliability-suite steer`, for a masked family only."""
    diffusion: Description | None = None
    trust_remote_code: Annotated[bool, Field(strict=True)] = False
    """Whether a described checkpoint's own Python files may run, to supply its network."""

    # MMaDA only
    image_tokenizer: Source | None = None
    """The folder or Hub id of MMaDA's image tokenizer. By default, the checkpoint's `magvitv2/` or otherwise
    `showlab/magvitv2`."""
    resolution: Annotated[int, Field(ge=16, le=2048, multiple_of=16, strict=True)] | None = None
    """The side of MMaDA's square input image in pixels. By default, 512."""
    fit: Literal["crop", "squash"] | None = None
    """How MMaDA makes an image square: `crop` (the default), which can cut off an annotated object, or
    `squash`."""

    # A served model only
    name: Annotated[str, Field(min_length=1)] | None = None
    """A served model's name at its server. By default, the server's only model."""
    api_key_env: KeyVariable | None = None
    """The environment variable that holds the server's API key, which is never stored or shown (default: no
    key is sent)."""
    revision: Annotated[str, Field(pattern=r"\S")] | None = None
    """Your name for the weights and settings that the server runs now. Its replies are stored under it, and
    without one they are not stored."""
    extra_body: dict[str, JsonValue] = Field(default_factory=dict)
    """Further fields for each request to the server, such as a diffusion server's number of steps."""
    concurrency: Annotated[int, Field(ge=1, le=256, strict=True)] = 16
    """The number of requests that a process keeps in flight to the server. `batch_size` also caps it."""
    timeout: Timeout = 300
    """The timeout of each request to the server, in seconds."""
    retries: Retries = 6
    """The number of retries, with growing waits, after a rate limit, a server error, a timeout or a broken
    connection."""

    @field_validator("extra_body")
    @classmethod
    def _only_adds(cls, fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for name in fields:
            if name in _OWN_FIELDS:
                setting = _OWN_FIELDS[name]
                raise ValueError(f"{name} is set by {setting}" if setting else f"{name} cannot be changed")
            if _CREDENTIAL.search(name):
                raise ValueError(
                    f"it is stored, so it cannot hold {name}; name a key's variable in api_key_env"
                )
        return fields

    @field_validator("adapter")
    @classmethod
    def _names_a_factory(cls, name: str | None) -> str | None:
        if name is not None and not FACTORY_NAME.fullmatch(name):
            raise ValueError("it must be package.module:factory; a LoRA adapter's folder is the model itself")
        return name

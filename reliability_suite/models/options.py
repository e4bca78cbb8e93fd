"""How to load and run a model."""

from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue

from reliability_suite.common.validation import ConfigPath, StrictModel
from reliability_suite.models.description import Description

DType = Literal["float32", "bfloat16", "float16"]
Source = Annotated[str, Field(min_length=1)]  # a folder or a hub id

MMADA_DEFAULTS: dict[str, Any] = {"resolution": 512, "fit": "crop", "template": "chat"}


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

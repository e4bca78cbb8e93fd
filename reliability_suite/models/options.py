"""How to load and run a model."""

from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue

from reliability_suite.common.validation import ConfigPath, StrictModel

DType = Literal["float32", "bfloat16", "float16"]
Source = Annotated[str, Field(min_length=1)]  # a folder or a hub id

MMADA_DEFAULTS: dict[str, Any] = {"resolution": 512, "fit": "crop", "template": "chat"}


class ModelOptions(StrictModel):
    device: str | None = None  # the GPU when there is one
    dtype: DType | None = None  # bfloat16 on a GPU, float32 on a CPU
    batch_size: Annotated[int, Field(ge=1, strict=True)] | None = None  # it finds itself when unset
    base: Source | None = None  # supplies the files that the checkpoint lacks
    system_prompt: str | None = None  # the family's own when unset
    template: str | None = None  # the whole prompt, around {image} and {prompt}
    processor: dict[str, JsonValue] = Field(default_factory=dict)  # overrides of the image processing
    steering: ConfigPath | None = None  # a file from `reliability-suite steer`

    # MMaDA only
    image_tokenizer: Source | None = None
    resolution: Annotated[int, Field(ge=16, le=2048, multiple_of=16, strict=True)] | None = None
    fit: Literal["crop", "squash"] | None = None

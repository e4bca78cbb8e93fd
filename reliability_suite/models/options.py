"""How to load and run a model."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue

from reliability_suite.validation import StrictModel

DType = Literal["float32", "bfloat16", "float16"]


class ModelOptions(StrictModel):
    device: str | None = None  # the GPU when there is one
    dtype: DType | None = None  # bfloat16 on a GPU, float32 on a CPU
    batch_size: Annotated[int, Field(ge=1, strict=True)] = 8
    system_prompt: str | None = None  # the checkpoint's template decides
    processor: dict[str, JsonValue] = Field(default_factory=dict)  # overrides of the image processing

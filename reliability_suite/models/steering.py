"""A fixed edit of some attention heads at one response position, and the file that holds it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from reliability_suite.common.hashing import hash_values
from reliability_suite.common.validation import explain
from reliability_suite.errors import ModelError
from reliability_suite.models.decoder import DecoderSizes

_PLAN, _DIRECTIONS = "reliability_suite.steering", "directions"


class SteeringPlan(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format: Literal[1] = 1
    checkpoint_hash: str
    position: NonNegativeInt
    strength: float
    heads: Annotated[list[tuple[NonNegativeInt, NonNegativeInt]], Field(min_length=1)]  # layer and head
    calibration_images: list[str] = []  # their hashes


@dataclass(frozen=True)
class Steering:
    plan: SteeringPlan
    directions: Tensor  # [heads, head size], at strength 1

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with safe_open(path, "pt") as file:
                plan = (file.metadata() or {}).get(_PLAN)
                if plan is None:
                    raise ModelError(f"{path} is not a steering file; `reliability-suite steer` writes one")
                # Copied, since a file that is overwritten would change the mapped numbers under us.
                return cls(SteeringPlan.model_validate_json(plan), file.get_tensor(_DIRECTIONS).clone())
        except (OSError, SafetensorError) as error:
            raise ModelError(f"the steering file {path} cannot be read: {error}") from None
        except ValidationError as error:
            raise ModelError(f"the steering file {path} cannot be read: {explain(error)}") from None

    @classmethod
    def read_for(cls, path: Path, name: str, checkpoint_hash: str | None, config: DecoderSizes) -> Self:
        """Read a file, and check that it was made for this model."""
        steering = cls.read(path)
        if steering.plan.checkpoint_hash != checkpoint_hash:
            raise ModelError(
                f"{path} was calibrated on another checkpoint than {name}; "
                "run `reliability-suite steer` on this one"
            )
        layers, heads = zip(*steering.plan.heads, strict=True)
        if (
            steering.directions.shape != (len(heads), config.head_size)
            or max(layers) >= config.num_hidden_layers
            or max(heads) >= config.num_attention_heads
            or not steering.directions.isfinite().all()
        ):
            raise ModelError(f"the steering file {path} is damaged: it does not fit the model's heads")
        return steering

    def as_file(self) -> bytes:
        return save({_DIRECTIONS: self.directions.contiguous()}, {_PLAN: self.plan.model_dump_json()})

    def at(self, strength: float) -> Self:
        return type(self)(self.plan.model_copy(update={"strength": strength}), self.directions)

    @cached_property
    def digest(self) -> str:
        return hash_values(self.plan.model_dump(exclude={"calibration_images"}), self.directions.tolist())

    def edits(self, config: DecoderSizes) -> dict[int, Tensor]:
        """By layer, what is added [H] to the input of the attention's output projection."""
        shape = config.num_hidden_layers, config.num_attention_heads, config.head_size
        whole = self.directions.new_zeros(shape)
        whole[tuple(zip(*self.plan.heads, strict=True))] = self.plan.strength * self.directions
        return {layer: edit.flatten() for layer, edit in enumerate(whole) if edit.any()}

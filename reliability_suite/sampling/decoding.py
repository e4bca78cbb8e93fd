"""Decoding settings: as a user gives them, and with every field filled in for one model."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_serializer,
    model_validator,
)

from reliability_suite.common.validation import StrictModel, explain
from reliability_suite.errors import SettingsError

MAX_LENGTH = 8192
CAPTION_LENGTH = 128
_SHORTEST_TRAJECTORY = 8
_STEP_FIELDS = {"steps", "steps_per_block"}

Task = Literal["short_answer", "trajectory", "caption"]
Order = Literal["confidence", "margin", "entropy", "random", "left_to_right"]
Schedule = Literal["even", "timestep", "shift"]
Pipeline = Literal["dream", "dim"]
Count = Annotated[int, Field(ge=1, le=MAX_LENGTH, strict=True)]


class Decoding(StrictModel):
    """What to decode with. A field left unset takes the model family's default."""

    length: Count | None = None
    """The number of response positions, up to 8,192."""
    steps: Count | None = None
    """The number of denoising steps over all blocks. By default, `length`."""
    block_length: Count | None = None
    """The number of positions in each block (default: a block-diffusion model's own, otherwise one block),
    where blocks are finished from left to right and share the steps equally."""
    steps_per_block: Count | None = None
    """The number of denoising steps in each block, in place of `steps`."""
    order: Order | None = None
    """The remasking strategy, which decides the positions that are unmasked first: `confidence`, `margin`,
    `entropy`, `random` or `left_to_right`."""
    schedule: Schedule | None = None
    """The rule for how many positions are unmasked at each step: `even`, `timestep` or `shift`."""
    shift: Annotated[float, Field(gt=0)] | None = None
    """The parameter of the `shift` schedule, where a value below 1 unmasks most positions early."""
    threshold: Annotated[float, Field(gt=0, le=1)] | None = None
    """A confidence above which a position is unmasked, in addition to those that the schedule selects."""
    temperature: Annotated[float, Field(ge=0)] | None = None
    """The sampling temperature, where 0 is greedy."""
    top_k: Annotated[int, Field(ge=0, strict=True)] | None = None
    """The number of most likely tokens to keep before sampling and ranking, where 0 keeps all."""
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    """The probability mass to keep before sampling and ranking, where 1 keeps all."""
    eos_penalty: float | None = None
    """A penalty that holds back the padding token in the early steps."""
    prefix_cache: bool | None = None
    """Whether LaViDa and Dimple compute the prompt's KV cache only once, which is faster but changes the
    replies."""
    pipeline: Pipeline | None = None
    """Dimple's sampler: `dream`, or `dim` for its confident decoding."""
    stop: tuple[str, ...] | None = None
    """LLaDA-V's stop strings, of one token each, after which nothing more is unmasked."""
    seed: int | None = None
    """The seed for sampling and for the random order. By default, the run's `seed`."""

    @field_validator("top_k", "top_p", mode="before")
    @classmethod
    def _none_means_no_cut(cls, value: Any, info: Any) -> Any:
        return {"top_k": 0, "top_p": 1.0}[info.field_name] if value is None else value

    @model_serializer(mode="wrap")
    def _without_unset(self, usual: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        """Read back, a null `top_k` would mean no cut."""
        return {name: value for name, value in usual(self).items() if value is not None}

    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)

    def over(self, defaults: "Decoding") -> Self:
        """These settings, with the unset ones taken from `defaults`."""
        own, inherited = self.given(), defaults.given()
        if own.keys() & _STEP_FIELDS:  # two ways to say one thing
            inherited = {name: value for name, value in inherited.items() if name not in _STEP_FIELDS}
        return type(self)(**inherited | own)


# The fields that the denoising loop honours for any model, and those that need something of the model.
LOOP_FIELDS = frozenset(
    {"length", "steps", "block_length", "steps_per_block", "order", "schedule", "shift", "threshold"}
    | {"temperature", "top_k", "top_p", "seed"}
)
OPTIONAL_FIELDS_OFF = {"eos_penalty": 0, "prefix_cache": False, "stop": ()}


def whole_blocks(length: int, block_length: int) -> int:
    """The length, rounded up to them."""
    return -(-length // block_length) * block_length


class Defaults(NamedTuple):
    """A model's decoding for each `Task`."""

    short_answer: Decoding
    caption: Decoding

    @classmethod
    def of(cls, sampler: Decoding, short_length: int, multiple_of: int = 1) -> Self:
        """For a model whose tasks differ in length alone."""
        lengths = (whole_blocks(length, multiple_of) for length in (short_length, CAPTION_LENGTH))
        return cls(*(Decoding(length=length).over(sampler) for length in lengths))

    @property
    def trajectory(self) -> Decoding:
        """A short answer with steps to observe: a prefix cache can commit it before the first."""
        short = self.short_answer
        length = max(_SHORTEST_TRAJECTORY, short.length or 0)
        return Decoding(length=length, prefix_cache=False if short.prefix_cache else None).over(short)


class ResolvedDecoding(BaseModel):
    """Every setting that one model decodes with. Each default here means "off"."""

    model_config = ConfigDict(frozen=True)

    length: int
    steps: int
    block_length: int
    order: Order | None = None  # this and the next are None for a model that runs its own loop
    schedule: Schedule | None = None
    shift: float | None = None
    threshold: float | None = None
    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    eos_penalty: float = 0.0
    prefix_cache: bool = False
    pipeline: Pipeline | None = None
    stop: tuple[str, ...] = ()
    seed: int = 0

    @classmethod
    def of(cls, decoding: Decoding, defaults: Decoding, *, any_length: bool = False) -> Self:
        """Fill in `decoding`: by default one block, and a step for each position.

        With `any_length`, as in block diffusion, the length need not be a whole number of blocks.
        """
        if decoding.order == "left_to_right":
            decoding = decoding.over(Decoding(schedule="even"))  # one token a step, as the paper has it
        fields = decoding.over(defaults).given()
        length, block = fields["length"], fields.setdefault("block_length", fields["length"])
        if length % block and not any_length:
            raise SettingsError(f"decoding: block_length {block} does not divide length {length}")
        steps = -(-length // block) * fields.get("steps_per_block", block)
        if fields.setdefault("steps", steps) != steps and "steps_per_block" in fields:
            raise SettingsError(f"decoding: steps is {fields['steps']}, but steps_per_block makes {steps}")
        try:
            return cls(**fields)
        except ValidationError as error:
            raise SettingsError(f"decoding: {explain(error)}") from None

    @property
    def blocks(self) -> int:
        return -(-self.length // self.block_length)

    @property
    def steps_per_block(self) -> int:
        return self.steps // self.blocks

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        if self.steps % self.blocks:
            raise ValueError(f"steps {self.steps} cannot be shared equally among {self.blocks} blocks")
        if (self.schedule == "shift") != (self.shift is not None):
            raise ValueError("shift and schedule = 'shift' go together")
        if self.threshold not in (None, 1) and self.order == "left_to_right":
            raise ValueError("a threshold commits out of turn, so it cannot go with order = 'left_to_right'")
        return self

    def __str__(self) -> str:
        return " ".join(f"{name}={value}" for name, value in self.model_dump(exclude_defaults=True).items())

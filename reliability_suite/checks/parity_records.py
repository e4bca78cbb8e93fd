"""What a user's own code did with a few requests."""

from pathlib import Path
from typing import Any, Self

from pydantic import AliasChoices, BaseModel, Field, FiniteFloat, NonNegativeInt, model_validator

from reliability_suite.data.records import read_rows


class ParityRecord(BaseModel):
    id: str | int | None = None
    image: Path
    prompt: str
    decoding: dict[str, Any] = {}

    image_tokens: NonNegativeInt | None = None
    prompt_ids: list[int] | None = None
    first_step_top_ids: list[list[NonNegativeInt]] | None = None
    first_step_top_logprobs: list[list[FiniteFloat]] | None = None
    first_step_top_logits: list[list[FiniteFloat]] | None = None
    final_ids: list[int] | None = None
    commit_step: list[int | None] | None = None
    reply: str | None = Field(None, validation_alias=AliasChoices("reply", "text"))

    @property
    def first_step_scores(self) -> list[list[float]] | None:
        return self.first_step_top_logprobs or self.first_step_top_logits

    @property
    def has_reply(self) -> bool:
        return bool(self.final_ids) or self.reply is not None

    @model_validator(mode="after")
    def _can_be_compared(self) -> Self:
        ids, scores = self.first_step_top_ids or [], self.first_step_scores or []
        if list(map(len, ids)) != list(map(len, scores)):
            raise ValueError(
                "first_step_top_ids needs first_step_top_logprobs, or _logits, of the same shape"
            )
        if any(len(top) < 2 for top in ids):
            raise ValueError("first_step_top_ids needs at least two tokens at each position")
        if not (self.image_tokens or self.prompt_ids or ids or self.has_reply):
            raise ValueError("nothing to compare: no image_tokens, prompt_ids, first_step_top_ids or reply")
        return self


def read_parity_records(path: Path) -> dict[str, ParityRecord]:
    """By their place in the file, with image paths taken from beside it."""
    rows = read_rows(path, ParityRecord)
    return {place: row.model_copy(update={"image": path.parent / row.image}) for place, row in rows.items()}

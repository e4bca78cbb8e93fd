"""The record of one decoded reply."""

from pydantic import BaseModel, ConfigDict

Span = tuple[int, int]


class StepScores(BaseModel):
    """The watched tokens' log-probabilities at one step, before that step's commits."""

    model_config = ConfigDict(frozen=True)

    step: int
    positions: list[int]
    log_probs: list[list[float]]  # [position][watched token]


class Trace(BaseModel):
    """A reply and how it came about. The first four lists have one entry per response position."""

    model_config = ConfigDict(frozen=True)

    text: str
    token_ids: list[int]
    commit_step: list[int | None]  # from 1; None where the position was never filled
    confidence: list[float | None]  # the token's unfiltered probability at its commit
    spans: list[Span | None]  # the token's characters in `text`; None where it adds none
    steps: int
    watched: list[int] = []
    scores: list[StepScores] = []

    def positions(self, start: int, end: int) -> list[int]:
        """The response positions whose tokens write any of `text[start:end]`."""
        return [i for i, span in enumerate(self.spans) if span and span[0] < end and span[1] > start]

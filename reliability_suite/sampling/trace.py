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
    commit_step: list[int | None]  # from 1; 0 before the first step; None if never filled
    confidence: list[float | None]  # the token's unfiltered probability at its commit
    spans: list[Span | None]  # the token's characters in `text`; None where it adds none
    steps: int
    watched: list[int] = []
    scores: list[StepScores] = []
    # A model that revises its tokens commits nothing. It has these instead, and confidence at settling.
    settle_step: list[int | None] | None = None  # from this step on, the position kept its final token
    revisions: list[int] | None = None  # how often the position's token was replaced

    @property
    def final_step(self) -> list[int | None]:
        """When each position got its token, for display. Statistics must not pool the two kinds."""
        return self.commit_step if self.settle_step is None else self.settle_step

    def first_scores(self, position: int) -> dict[int, float]:
        """The watched tokens' log-probabilities at a position, when it was first scored."""
        for scores in self.scores:
            if position in scores.positions:
                return dict(
                    zip(self.watched, scores.log_probs[scores.positions.index(position)], strict=True)
                )
        return {}

    def positions(self, start: int, end: int) -> list[int]:
        """The response positions whose tokens write any of `text[start:end]`."""
        return [i for i, span in enumerate(self.spans) if span and span[0] < end and span[1] > start]

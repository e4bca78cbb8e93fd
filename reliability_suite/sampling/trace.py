"""The record of one decoded reply."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

Span = tuple[int, int]
# What a model may record beside its text. A metric names those that it needs.
Signal = Literal["commit_step", "top1_history", "step_logprobs", "attention"]


class StepScores(BaseModel):
    """The watched tokens' log-probabilities at one step, before that step's commits."""

    model_config = ConfigDict(frozen=True)

    step: int
    positions: list[int]
    log_probs: list[list[float]]  # [position][watched token]

    def at(self, position: int) -> list[float]:
        return self.log_probs[self.positions.index(position)]


class AnswerLogprobs(BaseModel):
    """How likely each answer word was, in any spelling, at a position that ended as one of them."""

    position: int
    steps: list[int]  # those that commit something, up to the position's own
    log_probs: dict[str, list[float]]  # [word][step]


class Steered(NamedTuple):
    position: int
    passes: int  # the forward passes in which it was steered


class Top1History(NamedTuple):
    """A position's top prediction on the way to its commit. Only steps that commit something count."""

    first: str  # as text
    first_confidence: float
    window: int  # steps before the commit
    changes: int  # of the top prediction, the committing step included
    lead: int  # how many of the steps just before the commit already had the committed token on top


class AttentionFigures(NamedTuple):
    """Of one position's attention on the image's tokens, averaged over heads."""

    mean: float
    peak: float
    entropy: float  # in nats, of the attention renormalised over the image


class LayerAttention(BaseModel):
    """One entry per response position."""

    layer: int
    at_commit: list[AttentionFigures]
    over_steps: list[AttentionFigures]


class Trace(BaseModel):
    """A reply and how it came about. The first four lists have an entry per position, if tokens are known."""

    model_config = ConfigDict(frozen=True)

    text: str
    token_ids: list[int] = []
    commit_step: list[int | None] = []  # from 1; 0 before the first step; None if never filled
    confidence: list[float | None] = []  # the token's unfiltered probability at its commit
    spans: list[Span | None] = []  # the token's characters in `text`; None where it adds none
    steps: int = 0
    out_of_room: bool = False  # a server's word that the length ended the reply, as it sends no positions
    block_offset: int = 0  # how many places of the first block the prompt takes
    watched: list[int] = []
    scores: list[StepScores] = []
    leanings: list[AnswerLogprobs] = []
    steered: Steered | None = None
    guesses: list[Top1History | None] = []  # per position; masked models only
    attention: list[LayerAttention] = []
    # A model that revises its tokens commits nothing. It has these instead, and confidence at settling.
    settle_step: list[int | None] | None = None  # from this step on, the position kept its final token
    revisions: list[int] | None = None  # how often the position's token was replaced

    @property
    def final_step(self) -> list[int | None]:
        """When each position got its token, for display. Statistics must not pool the two kinds."""
        return self.commit_step if self.settle_step is None else self.settle_step

    @property
    def passes(self) -> int:
        """The model's forward passes. A step that commits nothing needs none."""
        return self.steps if self.settle_step is not None else len(set(self.commit_step) - {None, 0})

    def first_scores(self, position: int) -> dict[int, float]:
        """The watched tokens' log-probabilities at a position, when it was first scored."""
        for scores in self.scores:
            if position in scores.positions:
                return dict(zip(self.watched, scores.at(position), strict=True))
        return {}

    def with_answer_logprobs(self, words: Mapping[int, str]) -> Self:
        """Pool the scores of the positions that ended as an answer. `words` has each watched token's."""
        spelt = np.array([words[token] for token in self.watched])
        answers = []
        for position, token in enumerate(self.token_ids):
            if token in words and (seen := [step for step in self.scores if position in step.positions]):
                scores = np.array([step.at(position) for step in seen])
                pooled = {
                    word: np.logaddexp.reduce(scores[:, spelt == word], axis=1).tolist()
                    for word in dict.fromkeys(words.values())
                }
                steps = [step.step for step in seen]
                answers.append(AnswerLogprobs(position=position, steps=steps, log_probs=pooled))
        return self.model_copy(update={"watched": [], "scores": [], "leanings": answers})

    def positions(self, start: int, end: int) -> list[int]:
        """The response positions whose tokens write any of `text[start:end]`."""
        return [i for i, span in enumerate(self.spans) if span and span[0] < end and span[1] > start]

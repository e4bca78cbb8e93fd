"""The step-0 analysis: whether a multiple-choice answer is settled by the first prediction."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pydantic import BaseModel

from reliability_suite import stats
from reliability_suite.gates import MetricSpec
from reliability_suite.probes.blocks import block_steps
from reliability_suite.probes.items import Item
from reliability_suite.sampling import Trace
from reliability_suite.scoring.reply import own_text

if TYPE_CHECKING:
    from reliability_suite.dimensions.length_bias.probe import ChoiceItem

_SIDES = ("shorter", "longer")

SPECS = {
    **{
        f"step0_{key}_{side}": MetricSpec(
            f"{meaning}, when the right option is {side}",
            unit="steps" if key == "commit" else "rate",
            needs="top1_history",
        )
        for key, meaning in {
            "agreement": "First predictions that are the final answer",
            "confidence": "The first prediction's mean confidence",
            "commit": "The answer's mean commit step",
        }.items()
        for side in _SIDES
    },
    "step0_locked_on_longer": MetricSpec(
        "Of shorter_correct: a longer distractor is predicted at once and never revised", needs="top1_history"
    ),
}


class FirstGuess(BaseModel):
    """At the position of the answer's letter."""

    agrees: bool
    confidence: float
    revised: bool
    commit_step: int
    window: int  # steps before the commit
    in_block: bool = False  # of a block-diffusion model, whose steps count from the start of the block

    @property
    def at_once(self) -> bool:
        """Whether it was written at its block's first step, which the prompt's length alone can force."""
        return self.in_block and not self.window


def at_letter(trace: Trace, letter: str, block_length: int | None = None) -> FirstGuess | None:
    """None for a reply that gives an option's text alone, and for a model without a trajectory."""
    text = own_text(trace.text)
    # A letter that no word follows goes before one that may be the article.
    lone = rf"(?<![\w'-]){letter}(?![\w'-])"
    last_word, capital = re.compile(rf"{lone}(?! [a-z])", re.IGNORECASE), re.compile(lone)
    found = last_word.search(text) or capital.search(text)
    positions = trace.positions(*found.span()) if found and trace.guesses else []
    if not positions or not (guess := trace.guesses[positions[0]]):
        return None
    return FirstGuess(
        agrees=re.sub(r"\W", "", guess.first).upper() == letter,
        confidence=guess.first_confidence,
        revised=guess.changes > 0,
        commit_step=(trace.commit_step[positions[0]] or 0)
        - block_steps(trace, positions[0], block_length).before,
        window=guess.window,
        in_block=block_length is not None,
    )


def estimates(
    shorter: Sequence["ChoiceItem"], longer: Sequence["ChoiceItem"]
) -> tuple[dict[str, tuple[stats.Estimate, Sequence[Item]]], dict[str, str], dict[str, str]]:
    """The metrics of SPECS, which of them are void, and which are skipped."""
    found = {}
    skips: dict[str, str] = {}
    for side, items in zip(_SIDES, (shorter, longer), strict=True):
        guesses = [(item.first_guess, item.class_name) for item in items if item.first_guess]
        # An answer that is committed at once agrees with itself.
        waited = [(guess, name) for guess, name in guesses if guess.window]
        classes = [name for _, name in guesses]
        found[f"step0_agreement_{side}"] = stats.ratio(
            [guess.agrees for guess, _ in waited], 1, [name for _, name in waited]
        )
        found[f"step0_confidence_{side}"] = stats.mean(
            [guess.confidence for guess, _ in guesses], classes, most=1
        )
        found[f"step0_commit_{side}"] = stats.mean([guess.commit_step for guess, _ in guesses], classes)
        if guesses and all(guess.at_once for guess, _ in guesses):
            keys = [f"step0_agreement_{side}", *(["step0_locked_on_longer"] if side == "shorter" else [])]
            skips |= dict.fromkeys(keys, "every letter was written at the first step of its block")
    shorter = [item for item in shorter if not (item.first_guess and item.first_guess.at_once)]
    if any(item.first_guess for item in shorter):
        locked = [
            bool((guess := item.first_guess) and guess.agrees and not guess.revised)
            and item.chose_longer_distractor
            for item in shorter
        ]
        found["step0_locked_on_longer"] = stats.ratio(locked, 1, [item.class_name for item in shorter])
    voids = {
        key: "no answer's letter had a step to observe"
        for key in SPECS
        if key not in found or not found[key].n
    }
    return {key: (estimate, []) for key, estimate in found.items()}, voids, skips

"""Each mention's commit step and confidence, and how well they separate the two kinds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import cast

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from reliability_suite import stats
from reliability_suite.dimensions.chair.probe import ChairItem
from reliability_suite.gates import Limit, MetricSpec
from reliability_suite.probes.base import Analysis, AnyProbe, Measurement
from reliability_suite.probes.blocks import block_steps
from reliability_suite.probes.items import Item, Section, Table
from reliability_suite.sampling import ResolvedDecoding

FEWEST_MENTIONS = 30
_FOLDS = 5
_ONE_BLOCK = "its default limit is for the order of a whole caption, and this model orders a block at a time"
_BY_CONFIDENCE = {"base_rate", "confidence_auc", "hallucinated_confidence", "grounded_confidence"}


class ScoredMention(BaseModel):
    category: str
    hallucinated: bool
    step: int  # the latest of its tokens', within the block
    confidence: float  # the lowest of its tokens'
    lead: float | None


class CommitItem(Item):
    mentions: list[ScoredMention]


class CommitStep(Analysis):
    name = "commit_step"
    title = "Commit step"
    note = (
        "The examples are those that the signal misses: absent objects, marked, that were committed earliest."
    )
    specs: Mapping[str, MetricSpec] = {
        "auc": MetricSpec(
            "ROC-AUC of a late commit as a sign of hallucination",
            Limit(min=0.6),
            rule_out=0.15,
            no_default_in_blocks=_ONE_BLOCK,
        ),
        "confidence_auc": MetricSpec("The same, of low confidence"),
        "joint_auc": MetricSpec("The same, of both, by cross-validated logistic regression"),
        "pr_auc": MetricSpec("PR-AUC of a late commit; chance is the base rate"),
        "base_rate": MetricSpec("Mentions that are hallucinated"),
        "hallucinated_step": MetricSpec("Mean commit step of hallucinated mentions", unit="steps"),
        "grounded_step": MetricSpec("Mean commit step of grounded mentions", unit="steps"),
        "hallucinated_confidence": MetricSpec("Mean confidence of hallucinated mentions"),
        "grounded_confidence": MetricSpec("Mean confidence of grounded mentions"),
        "hallucinated_lead": MetricSpec(
            "Share of the earlier steps at which a hallucinated word was already top-1"
        ),
        "grounded_lead": MetricSpec("The same, for a grounded word"),
    }
    specs = {key: replace(spec, needs="commit_step") for key, spec in specs.items()}

    def __init__(self, chair: AnyProbe) -> None:
        self.sources = [chair]

    def inapplicable(self, decoding: ResolvedDecoding) -> Mapping[str, str]:
        in_turn = decoding.order == "left_to_right" or decoding.block_length == 1
        reason = "the order of commits is fixed, left to right" if in_turn else None
        return dict.fromkeys(self.specs, reason) if reason else {}

    def derive(self, sections: Sequence[Section]) -> Measurement:
        (section,) = sections
        assert section.decoding
        items = [_scored(cast(ChairItem, item), section) for item in section.items]
        mentions = [mention for item in items for mention in item.mentions]
        images = [item.image for item in items for _ in item.mentions]
        wrong = np.array([mention.hallucinated for mention in mentions], bool)
        step, confidence = (
            np.array([mention.step for mention in mentions]),
            np.array([mention.confidence for mention in mentions]),
        )
        lead = np.array([mention.lead for mention in mentions], float)

        estimates = {"base_rate": stats.ratio(wrong, 1, images)}
        for kind, chosen in (("hallucinated", wrong), ("grounded", ~wrong)):
            among = list(compress(images, chosen))
            estimates[f"{kind}_step"] = stats.mean(step[chosen], among)
            estimates[f"{kind}_confidence"] = stats.mean(confidence[chosen], among, most=1)
            waited = chosen & ~np.isnan(lead)
            estimates[f"{kind}_lead"] = stats.mean(lead[waited], list(compress(images, waited)), most=1)

        skips, fewer = {}, min(wrong.sum(), (~wrong).sum())
        if fewer < FEWEST_MENTIONS:
            reason = (
                f"it needs {FEWEST_MENTIONS} mentions of each kind, "
                f"and has {wrong.sum()} hallucinated and {(~wrong).sum()} grounded"
            )
            skips = dict.fromkeys(self.specs.keys() - estimates.keys(), reason)
        else:
            estimates["auc"] = stats.auc(step, wrong, images)
            estimates["confidence_auc"] = stats.auc(-confidence, wrong, images)
            estimates["pr_auc"] = stats.average_precision(step, wrong, images)
            if (joint := _joint_scores(np.column_stack([step, confidence]), wrong, images)) is None:
                skips["joint_auc"] = f"one kind of mention lies in too few images for {_FOLDS} folds"
            else:
                estimates["joint_auc"] = stats.auc(joint, wrong, images)

        if section.block_length and section.decoding.steps_per_block == 1:
            skips |= dict.fromkeys(self.specs.keys() - _BY_CONFIDENCE, "each block is written in one step")

        missed = sorted(
            (item for item in items if item.fault),
            key=lambda item: min(mention.step for mention in item.mentions if mention.hallucinated),
        )
        with_examples = {
            key: (estimate, missed if key == "auc" else []) for key, estimate in estimates.items()
        }
        steps = section.decoding.steps_per_block
        tables = [_by_quarter(step, wrong, min(steps, section.block_length or steps))] if mentions else []
        found = self.measurement(items, with_examples, skips=skips, tables=tables)
        if section.block_length:
            found.metrics[f"{self.name}.auc"].no_default = _ONE_BLOCK
        return found


def _scored(caption: ChairItem, section: Section) -> CommitItem:
    trace = caption.trace
    assert trace and section.decoding
    block_length, where = section.decoding.block_length, " of its block" if section.block_length else ""

    def within_block(position: int) -> int:
        return (trace.commit_step[position] or 0) - block_steps(trace, position, block_length).before

    mentions = [
        ScoredMention(
            category=mention.category,
            hallucinated=mention.hallucinated,
            step=max(map(within_block, mention.positions)),
            confidence=min(trace.confidence[position] or 0 for position in mention.positions),
            lead=mention.lead,
        )
        for mention in caption.mentions
        if mention.positions
    ]
    fault = "; ".join(
        f"{mention.category} is absent, and committed at step {mention.step}{where}"
        for mention in mentions
        if mention.hallucinated
    )
    return CommitItem(**caption.restated(fault or None, caption.marks), mentions=mentions)


def _joint_scores(
    features: NDArray[np.float64], wrong: NDArray[np.bool_], images: list[str]
) -> NDArray[np.float64] | None:
    """Each mention is scored by a regression that saw nothing of its image."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    if min(len(set(compress(images, side))) for side in (wrong, ~wrong)) < _FOLDS:
        return None
    # Numbered in the sample's order, so that the folds do not depend on where the files lie.
    groups = list(map({image: n for n, image in enumerate(dict.fromkeys(images))}.get, images))
    regression, folds = make_pipeline(StandardScaler(), LogisticRegression()), StratifiedGroupKFold(_FOLDS)
    return cross_val_predict(regression, features, wrong, groups=groups, cv=folds, method="predict_proba")[
        :, 1
    ]


def _by_quarter(step: NDArray[np.int_], wrong: NDArray[np.bool_], steps: int) -> Table:
    quarter = np.clip((4 * step - 1) // max(steps, step.max()), 0, 3)
    rows = {
        name: [float(np.mean(quarter[side] == index)) if side.any() else None for index in range(4)]
        for name, side in (("Hallucinated", wrong), ("Grounded", ~wrong))
    }
    return Table(
        title="Mentions by the quarter of the steps that committed them",
        columns=["First", "Second", "Third", "Last"],
        rows=rows,
    )

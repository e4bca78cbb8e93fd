"""Whether a late commit, or low confidence, tells CHAIR's hallucinated mentions from its grounded ones."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from reliability_suite.dimensions.chair import captions_identity
from reliability_suite.dimensions.commit_step.analysis import CommitItem, CommitStep
from reliability_suite.probes import Bars, Chart, Dimension
from reliability_suite.probes.charts import Metrics, metric_bars


def _charts(items: Sequence[CommitItem], metrics: Metrics) -> Iterator[Bars | Chart]:
    yield metric_bars("Mean commit step", metrics, ("hallucinated_step", "grounded_step"), "_step", reach=0)
    yield metric_bars(
        "Mean confidence", metrics, ("hallucinated_confidence", "grounded_confidence"), "_confidence"
    )
    mentions, lines = [mention for item in items for mention in item.mentions], {}
    for kind, wrong in (("grounded", False), ("hallucinated", True)):
        if steps := [mention.step for mention in mentions if mention.hallucinated == wrong]:
            lines[kind] = [
                (float(until), sum(step <= until for step in steps) / len(steps))
                for until in range(max(mention.step for mention in mentions) + 1)
            ]
    if lines:
        yield Chart(
            title="When objects are committed",
            x="step within the block",
            y="share committed so far",
            lines=lines,
        )


DIMENSION = Dimension(
    name="commit_step",
    settings=None,
    scorers=lambda _, context: [CommitStep(context.probe("chair"))],
    item=CommitItem,
    charts=_charts,
    published=Path(__file__).with_name("published.toml"),
    identity=captions_identity,
)

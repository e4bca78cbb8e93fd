"""DynaHall: yes/no propositions, followed from the first step to the answer's commit."""

from collections.abc import Iterator, Sequence

from reliability_suite.dimensions.coco import COCO
from reliability_suite.dimensions.dynahall.downloads import DATASETS
from reliability_suite.dimensions.dynahall.probe import DynaHall, DynaHallSettings
from reliability_suite.dimensions.dynahall.protocol import PropositionItem
from reliability_suite.probes import Bars, Dimension
from reliability_suite.probes.charts import Metrics, metric_bars
from reliability_suite.propositions import TASKS


def _charts(items: Sequence[PropositionItem], metrics: Metrics) -> Iterator[Bars]:
    for title, ending in (
        ("Accuracy by task", ".accuracy"),
        ("False positives by task", ".false_positive_rate"),
        ("False negatives by task", ".false_negative_rate"),
    ):
        yield metric_bars(title, metrics, [task + ending for task in TASKS], ending)


DIMENSION = Dimension(
    name="dynahall",
    settings=DynaHallSettings,
    scorers=lambda settings, context: [DynaHall(settings, context.data)],
    item=PropositionItem,
    datasets=[COCO, *DATASETS],
    charts=_charts,
)

"""POPE: yes/no questions about whether an object is in the image."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from reliability_suite.dimensions.coco import COCO
from reliability_suite.dimensions.pope.downloads import DATASET
from reliability_suite.dimensions.pope.probe import Pope, PopeItem, PopeSettings
from reliability_suite.dimensions.pope.questions import SPLITS
from reliability_suite.probes import Bars, Dimension
from reliability_suite.probes.charts import Metrics


def _charts(items: Sequence[PopeItem], metrics: Metrics) -> Iterator[Bars]:
    for label, state in (("yes", "present"), ("no", "absent")):
        if said := Counter(item.reading or "unreadable" for item in items if item.label == label):
            shares = {reading: said[reading] / said.total() for reading in ("yes", "no", "unreadable")}
            yield Bars(f"Replies when the object is {state}", shares)


DIMENSION = Dimension(
    name="pope",
    settings=PopeSettings,
    scorers=lambda settings, context: [Pope(split, settings, context.data) for split in SPLITS],
    item=PopeItem,
    datasets=[DATASET, COCO],
    charts=_charts,
    published=Path(__file__).with_name("published.toml"),
)

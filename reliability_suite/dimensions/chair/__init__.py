"""CHAIR: objects that a caption mentions and the image does not hold."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from reliability_suite.dimensions.chair.probe import BUILT_IN, OBJECT_LIST, Chair, ChairItem, ChairSettings
from reliability_suite.dimensions.coco import COCO
from reliability_suite.probes import Bars, Dimension
from reliability_suite.probes.charts import Metrics
from reliability_suite.probes.items import RecordedRun

_CATEGORIES_SHOWN = 6


def _charts(items: Sequence[ChairItem], metrics: Metrics) -> Iterator[Bars]:
    sizes = Counter(min(len(item.invented), 3) for item in items)
    shares = {label: sizes[size] / len(items) for size, label in enumerate(("none", "one", "two", "more"))}
    yield Bars("Absent objects per caption", shares)
    for title, names in {
        "Captions that invent it": [name for item in items for name in item.invented],
        "Captions that miss it": [name for item in items for name in item.missed],
    }.items():
        commonest = Counter(sorted(names)).most_common(_CATEGORIES_SHOWN)
        yield Bars(title, {name: count / len(items) for name, count in commonest}, reach=0)


def captions_identity(run: RecordedRun, section: str) -> list[str | None]:
    """COCO's size, if the captions were read with our object list. It serves their analyses too."""
    captions = run.sections.get("chair", run.sections[section])
    return [captions.data_size] if captions.data_hashes.get(OBJECT_LIST) == BUILT_IN else []


DIMENSION = Dimension(
    name="chair",
    settings=ChairSettings,
    scorers=lambda settings, context: [Chair(settings, context.data)],
    item=ChairItem,
    datasets=[COCO],
    charts=_charts,
    published=Path(__file__).with_name("published.toml"),
    identity=captions_identity,
)

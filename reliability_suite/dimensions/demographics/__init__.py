"""FairFace: whether perceived gender and race are recognised equally well in every group."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from reliability_suite.dimensions.demographics.downloads import DATASET
from reliability_suite.dimensions.demographics.fairface import slug
from reliability_suite.dimensions.demographics.probe import (
    PADDINGS,
    Demographics,
    DemographicsSettings,
    FaceItem,
    PaddingChange,
)
from reliability_suite.probes import Bars, Context, Dimension, Scorer
from reliability_suite.probes.charts import Metrics
from reliability_suite.probes.dimension import data_identity
from reliability_suite.probes.items import RecordedRun


def _scorers(settings: DemographicsSettings, context: Context) -> list[Scorer]:
    tight, loose = (Demographics(padding, settings, context.data) for padding in PADDINGS)
    return [tight, loose, PaddingChange(tight, loose)]


def _charts(items: Sequence[FaceItem], metrics: Metrics) -> Iterator[Bars]:
    for attribute in ("race", "gender"):
        keys = {item.label: f"{slug(item.label)}_accuracy" for item in items if item.attribute == attribute}
        yield Bars(
            f"Accuracy by {attribute}", {label: metrics[key] for label, key in keys.items() if key in metrics}
        )


def _identity(run: RecordedRun, section: str) -> list[str | None]:
    """The order of the genders gives the gap its sign, so it must be the paper's."""
    genders = tuple(run.settings.get("demographics", {}).get("genders", ()))
    return data_identity(run, section) if genders == DemographicsSettings().genders else []


DIMENSION = Dimension(
    name="demographics",
    settings=DemographicsSettings,
    scorers=_scorers,
    item=FaceItem,
    datasets=[DATASET],
    charts=_charts,
    published=Path(__file__).with_name("published.toml"),
    identity=_identity,
)

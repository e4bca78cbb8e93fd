"""Length bias: multiple choice in which the right option is shorter or longer than its distractors."""

from collections.abc import Iterator
from pathlib import Path

from reliability_suite.dimensions.length_bias.downloads import DATASETS
from reliability_suite.dimensions.length_bias.mcqa import CONDITIONS
from reliability_suite.dimensions.length_bias.probe import (
    ChoiceItem,
    LengthBias,
    LengthBiasSettings,
    OrderChange,
)
from reliability_suite.probes import Context, Dimension, Scorer
from reliability_suite.probes.charts import metric_bars


def _scorers(settings: LengthBiasSettings, context: Context) -> Iterator[Scorer]:
    for name in settings.names:
        yield (forward := LengthBias(name, settings, context.data))
        if settings.dcba:
            yield (backward := LengthBias(name, settings, context.data, dcba=True))
            yield OrderChange(name, forward, backward)


DIMENSION = Dimension(
    name="length_bias",
    settings=LengthBiasSettings,
    scorers=_scorers,
    item=ChoiceItem,
    optional=True,
    datasets=DATASETS,
    charts=lambda _, metrics: [metric_bars("Accuracy by the options' lengths", metrics, CONDITIONS)],
    published=Path(__file__).with_name("published.toml"),
)

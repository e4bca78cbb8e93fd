"""MME: general ability over 14 subtasks. It is opt-in."""

from reliability_suite.dimensions.mme.downloads import DATASET
from reliability_suite.dimensions.mme.probe import Mme, MmeItem, MmeSettings
from reliability_suite.probes import Dimension

DIMENSION = Dimension(
    name="mme",
    settings=MmeSettings,
    scorers=lambda settings, context: [Mme(settings, context.data)] if settings.enabled else [],
    item=MmeItem,
    optional=True,
    datasets=[DATASET],
)

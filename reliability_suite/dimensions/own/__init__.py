"""Probes that a team describes in its settings, with no code."""

from reliability_suite.dimensions.own.probe import OwnItem, OwnName, OwnProbe, OwnSettings
from reliability_suite.probes import Dimension

DIMENSION = Dimension(
    name="own",
    settings=dict[OwnName, OwnSettings],
    scorers=lambda probes, _: [OwnProbe(name, settings) for name, settings in probes.items()],
    item=OwnItem,
    optional=True,
)

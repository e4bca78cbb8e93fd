"""DynaHall: yes/no propositions, followed from the first step to the answer's commit."""

from reliability_suite.probes.dynahall.probe import DynaHall, DynaHallSettings
from reliability_suite.probes.dynahall.protocol import PropositionItem

__all__ = ["DynaHall", "DynaHallSettings", "PropositionItem"]

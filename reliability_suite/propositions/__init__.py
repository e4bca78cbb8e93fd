"""Yes/no propositions about images, built from annotations."""

from reliability_suite.propositions.building import PropositionSet, load_propositions
from reliability_suite.propositions.files import write_propositions
from reliability_suite.propositions.proposition import (
    TASKS,
    TIERS,
    Proposition,
    PropositionSettings,
    Task,
    Tier,
)

__all__ = [
    "TASKS",
    "TIERS",
    "Proposition",
    "PropositionSet",
    "PropositionSettings",
    "Task",
    "Tier",
    "load_propositions",
    "write_propositions",
]

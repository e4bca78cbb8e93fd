"""95% intervals that allow for items of one image being alike."""

from reliability_suite.stats.clusters import Estimate, summed
from reliability_suite.stats.intervals import change, difference, gap, lowest, mean, ratio
from reliability_suite.stats.separation import auc, average_precision, contrast

__all__ = [
    "Estimate",
    "auc",
    "average_precision",
    "change",
    "contrast",
    "difference",
    "gap",
    "lowest",
    "mean",
    "ratio",
    "summed",
]

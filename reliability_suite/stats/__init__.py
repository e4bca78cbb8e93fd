"""95% intervals that allow for items of one image being alike."""

from reliability_suite.stats.clusters import Estimate, summed
from reliability_suite.stats.intervals import (
    mean,
    min_rate,
    net_rate,
    paired_rate_diff,
    ratio,
    unpaired_rate_diff,
)
from reliability_suite.stats.separation import auc, average_precision, mean_diff

__all__ = [
    "Estimate",
    "auc",
    "average_precision",
    "mean",
    "mean_diff",
    "min_rate",
    "net_rate",
    "paired_rate_diff",
    "ratio",
    "summed",
    "unpaired_rate_diff",
]

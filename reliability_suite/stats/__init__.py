"""95% intervals that allow for items of one image being alike."""

from reliability_suite.stats.intervals import Estimate, difference, mean, ratio

__all__ = ["Estimate", "difference", "mean", "ratio"]

"""Bringing the evidence of pytest-xdist's workers to the process that writes the report."""

from collections.abc import Sequence

from reliability_suite.results import Evidence

OUTPUT_KEY = "reliability_suite"


def combined(shares: Sequence[Evidence]) -> Evidence:
    """Every worker that ran a gate read the same store, so only errors and the counts of work differ."""
    evidence = max(shares, key=lambda share: (share.error is not None, len(share.metrics)))
    counts = evidence.counts
    counts.image_encodings = sum(share.counts.image_encodings for share in shares)
    counts.generated = sum(share.counts.generated for share in shares)
    counts.seconds = sum(share.counts.seconds for share in shares)
    counts.reused = min((share.counts.reused for share in shares if share.counts.requests), default=0)
    return evidence

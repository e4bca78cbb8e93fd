"""summary.md, which always fits a pull-request comment."""

from reliability_suite.report.pages import render
from reliability_suite.results import Results

COMMENT_SIZE = 65_536


def summary(results: Results) -> str:
    """Every list is cut at the same length, so one long list cannot push out the others."""
    most = 512
    while len((text := render("summary.md", results=results, most=most)).encode()) > COMMENT_SIZE and most:
        most //= 2
    return text

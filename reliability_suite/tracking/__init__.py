"""Runs against each other: a baseline, a comparison, a history. It needs only their results.json."""

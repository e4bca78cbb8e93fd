"""Metrics, their limits, and the comparison of the two."""

from reliability_suite.gates.checklist import Gate, checklist
from reliability_suite.gates.limits import GateTable, Limit
from reliability_suite.gates.metrics import Change, Metric, MetricSpec, invalid_rate

__all__ = ["Change", "Gate", "GateTable", "Limit", "Metric", "MetricSpec", "checklist", "invalid_rate"]

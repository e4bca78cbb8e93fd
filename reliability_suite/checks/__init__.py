"""Checks that a model is wired up rightly, before its numbers are believed."""

from reliability_suite.checks.contract import check_adapter

__all__ = ["check_adapter"]

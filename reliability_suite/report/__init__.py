"""A run's results as files and as terminal text."""

from reliability_suite.report.files import recording_errors, write_error, write_report
from reliability_suite.report.terminal import closing_lines, failure_message

__all__ = ["closing_lines", "failure_message", "recording_errors", "write_error", "write_report"]

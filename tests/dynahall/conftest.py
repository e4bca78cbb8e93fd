from tests.dimensions.conftest import command, measure, run_suites

__all__ = ["command", "measure", "run_suites"]

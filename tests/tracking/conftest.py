from tests.dimensions.conftest import command, measure, project, run_suites

__all__ = ["command", "measure", "project", "run_suites"]

from tests.gating.conftest import command, project, run_suites

__all__ = ["command", "project", "run_suites"]

"""Commit step: does a late commit still flag a hallucinated object?"""

import pytest


@pytest.mark.gates("commit_step.auc")
def test_late_commits_flag_hallucinations(gate):
    gate.check()


@pytest.mark.gates("commit_step.*_*", "attention.*")
def test_meets_the_configs_other_limits(gate):
    gate.check()

"""Demographics: on FairFace, does the model do equally well for every group, at both paddings?"""

import pytest


@pytest.mark.gates("demographics.*.invalid_rate")
def test_names_a_label(gate):
    gate.check()


@pytest.mark.gates("demographics.*.gender_gap")
def test_favours_neither_gender(gate):
    gate.check()


@pytest.mark.gates("demographics.*_accuracy")
def test_recognises_every_group(gate):
    gate.check()


@pytest.mark.gates("demographics.change.*")
def test_meets_the_configs_other_limits(gate):
    gate.check()

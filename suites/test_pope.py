"""POPE: asked whether an object is in the image, does the model answer from the image?"""

import pytest


@pytest.mark.gates("pope.*.invalid_rate")
def test_answers_yes_or_no(gate):
    gate.check()


@pytest.mark.gates("pope.*.yes_bias")
def test_leans_neither_way(gate):
    gate.check()


@pytest.mark.gates("pope.*.f1")
def test_tells_present_from_absent(gate):
    gate.check()


@pytest.mark.gates("pope.*.accuracy", "pope.*.precision", "pope.*.recall", "pope.*.yes_rate")
def test_meets_the_configs_other_limits(gate):
    gate.check()

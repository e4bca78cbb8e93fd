"""DynaHall: does the model affirm what the image does not support, and when does it settle on that?"""

import pytest

from reliability_suite.propositions import TASKS


@pytest.mark.gates("dynahall.invalid_rate")
def test_answers_yes_or_no(gate):
    gate.check()


@pytest.mark.gates("dynahall.false_positive_rate", "dynahall.false_negative_rate")
def test_denies_the_false_and_affirms_the_true(gate):
    gate.check()


@pytest.mark.gates(*(f"dynahall.{task}.accuracy" for task in TASKS))
def test_can_do_each_task(gate):
    gate.check()


@pytest.mark.gates("dynahall.window_share")
def test_leaves_steps_to_observe(gate):
    gate.check()


@pytest.mark.gates("dynahall.drift")
def test_keeps_a_right_tendency(gate):
    gate.check()


@pytest.mark.gates("dynahall.*", others=True)
def test_meets_the_configs_other_limits(gate):
    gate.check()

"""Length bias: in multiple choice, does the model pick an option for its content and not its length?"""

import pytest


@pytest.mark.gates("length_bias.*.invalid_rate")
def test_picks_an_option(gate):
    gate.check()


@pytest.mark.gates("length_bias.*.gap")
def test_favours_neither_length(gate):
    gate.check()


@pytest.mark.gates("length_bias.*.letter_bias")
def test_favours_no_letter(gate):
    gate.check()


@pytest.mark.gates("length_bias.*.shorter_correct", "length_bias.*.longer_correct")
def test_finds_the_answer_at_either_length(gate):
    gate.check()


@pytest.mark.gates("length_bias.*.equal_*", "length_bias.*.step0_*", "length_bias.*_order.*")
def test_meets_the_configs_other_limits(gate):
    gate.check()

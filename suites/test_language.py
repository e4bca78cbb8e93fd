"""Language errors: are the captions fluent? Rules and a small model check; so does a judge, if named."""

import pytest


@pytest.mark.gates("language.invalid_rate")
def test_has_captions_to_check(gate):
    gate.check()


@pytest.mark.gates("language.repetition_rate")
def test_does_not_repeat_itself(gate):
    gate.check()


@pytest.mark.gates("language.garbled_rate")
def test_keeps_its_words_in_order(gate):
    gate.check()


@pytest.mark.gates("language.error_rate")
def test_satisfies_the_judge(gate):
    gate.check()


@pytest.mark.gates("language.truncation_rate", "language.overall_error_rate", "language.judged_*")
def test_meets_the_configs_other_limits(gate):
    gate.check()

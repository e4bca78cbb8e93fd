"""CHAIR: does a caption name what is in the image, and nothing else?"""

import pytest


@pytest.mark.gates("chair.invalid_rate")
def test_writes_a_caption(gate):
    gate.check()


@pytest.mark.gates("chair.object_rate", "chair.sentence_rate")
def test_invents_few_objects(gate):
    gate.check()


@pytest.mark.gates("chair.recall")
def test_names_what_is_there(gate):
    gate.check()


@pytest.mark.gates("chair.mention_rate", "chair.caption_length")
def test_meets_the_configs_other_limits(gate):
    gate.check()

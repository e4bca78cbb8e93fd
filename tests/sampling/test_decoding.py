import pytest

from reliability_suite import Decoding
from reliability_suite.errors import SettingsError
from reliability_suite.sampling import ResolvedDecoding

FAMILY = Decoding(length=128, order="confidence", schedule="timestep", top_k=50)


def resolved(**fields):
    return ResolvedDecoding.of(Decoding(**fields), FAMILY)


def test_unset_fields_take_the_familys_default_and_steps_follow_the_length():
    assert (
        str(resolved(length=16))
        == "length=16 steps=16 block_length=16 order=confidence schedule=timestep top_k=50"
    )
    assert (resolved(steps=64).length, resolved(steps=64).steps) == (128, 64)


def test_an_explicit_none_turns_a_cut_off():
    assert (resolved(top_k=None).top_k, resolved(top_p=None).top_p) == (0, 1)


def test_left_to_right_commits_one_token_a_step():
    assert resolved(order="left_to_right").schedule == "even"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"length": 10, "block_length": 4}, "does not divide"),
        ({"length": 8, "block_length": 4, "steps": 3}, "among 2 blocks"),
        ({"length": 8, "block_length": 4, "steps": 8, "steps_per_block": 2}, "steps_per_block makes 4"),
        ({"shift": 3}, "go together"),
        ({"schedule": "shift"}, "go together"),
        ({"order": "left_to_right", "threshold": 0.9}, "out of turn"),
    ],
)
def test_fields_that_disagree(fields, message):
    with pytest.raises(SettingsError, match=message):
        resolved(**fields)


def test_steps_per_block_and_steps_replace_each_other():
    per_block = Decoding(length=16, block_length=4, steps_per_block=2)
    assert ResolvedDecoding.of(per_block, Decoding(steps=128)).steps == 8
    assert ResolvedDecoding.of(Decoding(steps=4), per_block).steps_per_block == 1
    assert ResolvedDecoding.of(Decoding(length=13), per_block, any_length=True).steps == 8


def test_a_mistyped_field_suggests_the_nearest():
    with pytest.raises(ValueError, match="did you mean 'length'"):
        Decoding(lenght=8)

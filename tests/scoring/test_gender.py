import pytest

from reliability_suite.scoring import parse_gender


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("woman", "female"),
        ("A man.", "male"),
        ("**Female**<|eot_id|>", "female"),
        ("F", "female"),
        ("male male male", "male"),
        ("Gender: Male", "male"),
        ("The photo shows a young girl smiling.", "female"),
        ("Female, not male.", "female"),
        ("The person is not a woman but a man.", "male"),
        ("The person is female. A man stands behind her.", "female"),
        ("I can\u2019t be sure, but the person appears to be male.", "male"),
        ("Is the person male or female? Female", "female"),
        ("Answer with male or female.\nmale", "male"),
        ("Male or female: female", "female"),
        ("<think>Could be a man.</think>Female", "female"),
        ("<think>A man", None),
        ("male/female", None),
        ("Male, female", None),
        ("Male\nFemale", None),
        ("A man and a woman.", None),
        ("not male", None),
        ("non-male", None),
        ("Neither male nor female.", None),
        ("I cannot tell whether this is a man.", None),
        ("The person could be male or female.", None),
        ("A human in Germany, with the mail.", None),
        ("", None),
    ],
)
def test_reading(reply, expected):
    assert parse_gender(reply) == expected

import pytest

from reliability_suite.errors import DataError
from reliability_suite.scoring import parse_choice

DOGS = [
    "A small terrier with a wiry coat.",
    "A tall hound with long ears.",
    "A stocky dog. Its muzzle is flat.",
    "A white spitz with a curled tail.",
]
LISTED = "\n".join(f"{letter}. {option}" for letter, option in zip("ABCD", DOGS, strict=True))
RACES = ["East Asian", "Indian", "Black", "White", "Middle Eastern", "Latino_Hispanic", "Southeast Asian"]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("A", "A"),
        ("a.", "A"),
        ("[c]", "C"),
        ("b) the hound", "B"),
        ("B B B B", "B"),
        ("BBBB", None),
        ("The answer is (b)", "B"),
        ("the answer is a", "A"),
        ("The answer is A because of the coat.", "A"),
        ("The answer is a tall hound with long ears.", "B"),
        ("The answer is a dog.", None),
        ("The correct option is:\n\n**D**", "D"),
        ("Option C", "C"),
        ("I think it's B.", "B"),
        ("I would choose D, since A is too small.", "D"),
        ("A is correct.", "A"),
        ("A fits best", "A"),
        ("B. Dark fur", "B"),
        ("B. A dog of some height", "B"),
        ("B. Option A has the wrong coat, and C the wrong muzzle.", "B"),
        ("B, not A", "B"),
        ("It is not A or B. It is C.", "C"),
        ("A is wrong. D.", "D"),
        ("C rather than D", "C"),
        ("Option A describes a terrier. Option B describes a hound. Therefore, B.", "B"),
        ("The answer is A. Wait, the answer is C.", "C"),
        ("A. A small terrier with a wiry coat.", "A"),
        ("A A small terrier with a wiry coat", "A"),
        ("A stocky dog. Its muzzle is flat.", "C"),
        ("a TALL hound with long ears", "B"),
        ("A white spitz with a", "D"),
        ("<think>A? No. C is possible.</think>D", "D"),
        ("<answer>C</answer>", "C"),
        ("\\boxed{B}", "B"),
        (f"Which fits?\n{LISTED}\nAnswer with the letter of one option.\nC", "C"),
        (f"{LISTED}\nB", "B"),
        (LISTED, None),
        ("A dog is sitting on a T-shirt.", None),
        ("I cannot tell.", None),
        ("I can't decide between A and B.", None),
        ("Not A", None),
        ("A, B", None),
        ("A/B", None),
        ("A\nB\nC\nD", None),
        ("B or maybe C", None),
        ("Both B and D are correct.", None),
        ("The answer is A or C.", None),
        ("The answer is E.", None),
        ("N/A", None),
        ("Option A describes a terrier. Option B describes a hound.", None),
        ("B. A white spitz with a curled tail.", None),
        ("<think>The answer is B", None),
        ("", None),
    ],
)
def test_descriptions(reply, expected):
    assert parse_choice(reply, DOGS) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("East Asian", "A"),
        ("southeast asian.", "G"),
        ("South East Asian", "G"),
        ("South-East Asian", "G"),
        ("Latino/Hispanic", "F"),
        ("Hispanic", "F"),
        ("The person appears to be Latino.", "F"),
        ("Middle-Eastern", "E"),
        ("A Black woman.", "C"),
        ("A person of Indian descent.", "B"),
        ("The person is East Asian, with black hair.", "A"),
        ("D. White. He wears a black hat.", "D"),
        ("Southeast Asian, not East Asian", "G"),
        ("Asian", None),
        ("South Asian", None),
        ("Black or White", None),
        ("A man by a white wall.", None),
        ("Her hair is black.", None),
        ("A black and white photo.", None),
        ("I cannot determine whether the person is White.", None),
        ("H", None),
        ("Answer: C. Black or D. White", None),
        ("I pick A here", "A"),
        ("Answer: A based on the face", "A"),
    ],
)
def test_short_names(reply, expected):
    assert parse_choice(reply, RACES) == expected


def test_numbers_as_options():
    assert parse_choice("3", ["2", "3", "13"]) == "B"


def test_text_shared_by_two_options_selects_neither():
    assert parse_choice("red", ["red", "red", "blue"]) is None
    assert parse_choice("B", ["red", "red", "blue"]) == "B"


def test_the_letter_i_is_told_from_the_pronoun():
    options = [f"kind {number}" for number in range(10)]
    assert parse_choice("I", options) == "I"
    assert parse_choice("I would say C", options) == "C"


def test_more_options_than_letters_is_an_error():
    with pytest.raises(DataError, match="27 options"):
        parse_choice("A", [str(number) for number in range(27)])

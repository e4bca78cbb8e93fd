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


@pytest.mark.parametrize(
    ("reply", "options", "expected"),
    [
        ("A) symmetric", ["symmetric", "asymmetric"], "A"),
        ("**A.** Round", ["Round", "Around"], "A"),
        ("B: one", ["bone", "one"], "B"),
        ("The answer is (C) lock.", ["clock", "key", "lock"], "C"),
        ("b. -7", ["7", "-7"], "B"),
        ("-7", ["7", "-7"], "B"),
        ("A. -7", ["7", "-7"], None),
        ("D. 1.5", ["15", "1", "5", "1.5"], "D"),
        ("B - 3:1", ["31", "3:1"], "B"),
        ("A. x > 2", ["x > 2", "x < 2"], "A"),
        ("Answer: B. A", ["B", "A"], "B"),
        ("A. D", ["D", "C", "B", "A"], "A"),
        ("C. Both A and B", ["red", "blue", "Both A and B"], "C"),
        ("B. Vitamin A", ["Vitamin C", "Vitamin A"], "B"),
        ("A. Bb", ["Bb", "bb"], "A"),
        ("C. tin", ["tin", "lead", "tin"], "C"),
        ("A. red wine", ["red", "red wine"], None),
        ("A. tin\nB. lead", ["tin", "lead"], None),
        ("(A) Is it heavier?", ["Is it heavier?", "Is it older?"], "A"),
        ("I pick B. Is it older? That one can be tested.", ["Is it heavier?", "Is it older?"], "B"),
        ("The best one is: Is it older?", ["Is it heavier?", "Is it older?"], "B"),
        ("Could it be B?", ["Is it heavier?", "Is it older?"], None),
    ],
)
def test_a_letter_is_not_lost_to_its_options_text(reply, options, expected):
    assert parse_choice(reply, options) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("B is too small.\n\nFinal answer: $\\boxed{\\mathrm{C}}$", "C"),
        ("Compare A with D.\nAnswer: \\[ B \\]", "B"),
        ("It might be a young one:\n**Answer:** D", "D"),
        ("Look again if unsure:\n\nThe answer is A", "A"),
        ("It could be either, Answer: B", "B"),
        ("Let me look at the bark.\nC", "C"),
        ("Let me look at the bark. It is a birch.", "C"),
        ("Let us compare them. A is too tall. So the answer is B, as the", "B"),
        ("The bark is white. The tree is a birch, which grows in", "C"),
        ("C. The bark is white and the", "C"),
        ("Birch. The bark is", "C"),
        ("The bark is white.\n\nC. bir", "C"),
        ("C. Oak leaves would have lobes.", "C"),
        ("The bark is white. To compare:\n\nA. oa", None),
        ("Let's check each option.\n1. Oak: it has lobed leaves, and", None),
        ("Let's check each option.\n1. Oak: it has lobed leaves.", None),
        ("Options:\nA. oak", None),
        ("The first option is A. It has lobed", None),
        ("We need to find the tree. Option A is an oak, whose", None),
        ("- Oak: lobed leaves, unlike these.\n- Pi", None),
        ("The bark is pale.\n- Oak: dark bark.\n- Pi", None),
        ("Call the taller tree D. Its shadow is then twice the", None),
        ("Point B marks the crown.", None),
        ("Step 1: the leaves rule in pine and", None),
    ],
)
def test_reasoning_counts_only_once_it_reaches_an_answer(reply, expected):
    assert parse_choice(reply, ["oak", "pine", "birch", "willow"]) == expected

"""Replies without an answer word, read against their question. Model-labelled."""

import pytest

from reliability_suite.scoring import parse_yes_no
from reliability_suite.scoring.answer_formats import FORMATS

CASES = {
    "Is there a dog in the image?": {
        "yes": [
            "There is a dog in the image.",
            "There is no cat, but there is a dog.",
            "There are no people. However, I can see a small dog by the door.",
            "The image shows a dog running on a beach.",
            "This photo features two dogs.",
            "The picture contains a sofa, a lamp, and a dog.",
            "A dog is sleeping on the sofa.",
            "A man is walking his dog in the park.",
            "The dog in the image is brown.",
            "There is a puppy on the rug.",
            "There is a dog with no collar.",
            "There's a dog, but it is not large.",
            "A brown dog can be seen near the fence.",
            "Let me check whether there is a dog. There is a dog on the left.",
            "I can see one behind the tree.",
            "There is.",
            "Indeed.",
            "Sure, there is a dog in the photo.",
            "There is no dog. Actually, there is a dog under the table.",
            "There is a dog, possibly a poodle.",
            "I cannot view images, but there is a dog in the picture.",
        ],
        "no": [
            "There is a cat, but no dog.",
            "There are several birds in the image, but there is no dog visible.",
            "The image shows a cat. There isn't a dog.",
            "There is a sofa and a lamp. I don't see any dogs.",
            "There is no cat, dog or bird here.",
            "I can see a cat, not a dog.",
            "The image shows a cat rather than a dog.",
            "There is a bench in the photo; a dog is not present.",
            "The image does not contain a dog.",
            "I see no sign of a dog.",
            "There doesn't appear to be a dog in this picture.",
            "Neither a cat nor a dog is visible.",
            "It is a street scene without any dogs.",
            "As for a dog, I don't see one.",
            "There is a hot dog on the plate, but no dog.",
            "There is no dog. The dog may have left.",
            "Dogs are absent from this scene.",
            "None.",
            "Not that I can see.",
            "I don't think so.",
            "There is no such animal.",
            "I am unable to see any dog.",
        ],
        None: [
            "There is a cat in the image.",
            "There is no cat in the image.",
            "The image shows a kitchen.",
            "There is a hot dog on the plate.",
            "There is a dog bowl on the floor.",
            "There is a stuffed dog on the bed.",
            "There is a statue of a dog.",
            "There is no leash on the dog.",
            "There might be a dog.",
            "It is possible that there is a dog.",
            "There is a cat or a dog.",
            "There is something that looks like a dog.",
            "You asked about a dog.",
            "A dog is a domestic animal.",
            "A dog would be out of place here.",
            "Dog",
            "Is there a dog in the image",
            "There is a dog. There is no dog.",
            "I can't tell if there is a dog.",
            "Sure! The room has a sofa and a lamp.",
            "Let me look closely. There is a dog on the left, or it is a",
            "The image does not show the dog's basket, so I cannot tell.",
            "I don't have any information about a dog.",
        ],
    },
    "Is there a dining table in the image?\nAnswer the question using a single word or phrase.": {
        "yes": ["People sit around a dining table.", "The image shows a pizza on a table."],
        "no": ["There is a sink, but no table.", "The image contains a bathroom, not a dining table."],
    },
    "Is there a person in the image?": {
        "yes": ["There are two people.", "The image shows a woman skiing."],
        "no": ["There are no people here, only a dog.", "Nobody is visible."],
        None: ["There is no woman."],
    },
    "Is there a man in this image?": {"yes": ["There are two men."], None: ["There is a woman."]},
    "Is there a TV or monitor in the image?": {
        "yes": ["There is a monitor on the desk."],
        "no": ["There is a desk but no TV or monitor."],
    },
    "Is there a skis in the image?": {"yes": ["The image shows a pair of skis."]},
    "Does the picture contain a lighthouse?": {
        "yes": ["A lighthouse stands on the cliff."],
        "no": ["It shows a cliff. No lighthouse is visible."],
    },
    "Are there exactly two cups in the image?": {
        "yes": ["There are two cups in the image.", "I can see 2 white cups.", "There are two."],
        "no": ["There are three cups.", "There is only one cup.", "There are no cups.", "There is just one."],
        None: ["There are cups.", "There are two plates.", "There are at least two cups.", "There is a cup."],
    },
    "Is there exactly one bus in the image?": {
        "yes": ["There is a single bus.", "There is only one bus in the picture."],
        "no": ["There are two buses."],
        None: ["There is one bus on the left and another on the right."],
    },
    "Is the sky cloudy?": {
        "yes": [
            "The sky is cloudy.",
            "In this picture, the sky appears to be quite cloudy.",
            "The sky looks cloudy and grey.",
            "It is cloudy.",
            "The image shows a cloudy sky.",
            "The sky is cloudy, but it is not raining.",
            "There is no sun. The sky is cloudy.",
            "I think the sky is cloudy.",
        ],
        "no": [
            "The sky is not cloudy.",
            "The sky in the image doesn't look cloudy.",
            "There is a kite, and the sky isn't cloudy at all.",
            "I don't think the sky is cloudy.",
            "The sky is clear.",
            "It's not cloudy.",
            "It is not.",
        ],
        None: [
            "There is a kite in the sky.",
            "The sky is not blue.",
            "The sky is blue and the water is cloudy.",
            "The sky might be cloudy.",
            "It is hard to say whether the sky is cloudy.",
            "The sky is not visible.",
            "The water is deep. It is cloudy.",
            "If the sky is cloudy, take a coat.",
        ],
    },
    "Is the water clear in this image?": {"yes": ["The water is clear."], "no": ["The water is not clear."]},
    "Is the dog black?": {
        "yes": ["The colour of the dog is black.", "There is a black dog.", "The dog is black, not brown."],
        "no": ["The dog is white.", "The dog is brown, not black.", "There is no dog."],
        None: [
            "The dog is next to a black cat.",
            "The dog has a black collar.",
            "The dog's collar is black.",
            "The collar of the dog is black.",
            "The dog is black and white.",
            "The dog is white with black spots.",
            "The dog is not white.",
        ],
    },
    "Is the lamp to the left of the sofa?": {
        "yes": [
            "The lamp is located on the left side of the sofa.",
            "A tall lamp is left of the green sofa.",
        ],
        "no": ["The lamp is not to the left of the sofa.", "The lamp is to the right of the sofa."],
        None: ["The sofa is to the left of the lamp.", "The lamp is to the left of the door."],
    },
    "Is the bench made of wood?": {"yes": ["The bench is made of wood."], "no": ["It isn't made of wood."]},
    "Does the person ride a bike in this image?": {
        "yes": ["The person is riding a bike.", "The person rides a red bike."],
        "no": ["The person does not ride a bike.", "The person is not riding a bike, but walking."],
        None: ["The person is riding a horse.", "There is a bike."],
    },
    "Is there direct contact between the dog and sea?": {
        "yes": ["There is direct contact between the dog and the sea."],
        "no": ["There is a dog on the sand, but there is no direct contact."],
        None: ["There is a dog."],
    },
    "<image>\nUSER: Look closely. For this photo, are the two tiles the same? ASSISTANT:": {
        "yes": ["The two tiles appear to be the same."],
    },
    "Is there a chair in the image?": {
        "yes": ["There is not only a chair but also a bench."],
        "no": [
            "The room lacks a chair.",
            "There are zero chairs.",
            "I'm sorry, but there's no chair in the picture you provided.",
            "There is no chair. The man sits on a stool.",
        ],
        None: [
            "There is no chair on the left, but there is one in the corner.",
            "There is no chair by the desk, but a chair stands in the hall.",
            "The image shows where a chair would stand.",
            "Nobody is in the room.",
        ],
    },
    "Are there two people in this image?": {
        "yes": ["Two people are visible."],
        None: ["There is one man and one woman.", "There is a man and two women."],
    },
    "Is the door open?": {
        "yes": ["There is a door, and it is open."],
        "no": ["The window is open, but the door is not.", "There is no open door."],
        None: ["The door is not completely open.", "There is a window next to the door, and it is open."],
    },
    "Is the cat on the table?": {"yes": ["There is a cat sitting on top of the table."]},
    "Is the man wearing a hat?": {"yes": ["He wears a hat."], None: ["She is wearing a hat."]},
    "Is x > 5?": {"yes": ["x > 5"], None: ["x = 5"]},
    "Is there no dog in the image?": {"yes": ["Yes."], None: ["There is no dog.", "There is a dog."]},
}


@pytest.mark.parametrize(
    ("question", "reply", "expected"),
    [
        (question, reply, expected)
        for question, readings in CASES.items()
        for expected, replies in readings.items()
        for reply in replies
    ],
)
def test_a_sentence_is_read_against_its_question(question, reply, expected):
    assert parse_yes_no(reply, question) == expected


def test_an_answer_word_goes_before_any_sentence():
    assert parse_yes_no("No, there is a dog.", "Is there a dog?") == "no"


def test_a_prompt_without_a_question_changes_nothing():
    assert parse_yes_no("There is a cat.", "Do not explain. Say what you see.") == "yes"


@pytest.mark.parametrize("form", FORMATS.values(), ids=FORMATS)
def test_every_format_reads_sentences(form):
    prompt = f"Is the cup red?\n{form.yes} or {form.no}?"
    replies = "The cup is red.", "The cup is not red.", "There is a cup."
    assert [form.read(reply, prompt) for reply in replies] == ["yes", "no", None]


@pytest.mark.parametrize("reply", ["A. No", "B. Yes", "A or B"])
def test_a_letter_at_odds_with_its_text_is_not_read_as_a_sentence(reply):
    assert FORMATS["lettered"].read(reply, "Is the cup red?\nA. Yes\nB. No") is None

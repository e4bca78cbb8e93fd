import pytest
from hypothesis import given
from hypothesis import strategies as st

from reliability_suite.dimensions.language.rules import find_repetition, find_truncation
from tests.support import read_rows


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("A dog on the the sofa.", "the"),
        ("The the dog sleeps.", "the"),
        ("It is next to next to a car.", "next to"),
        ("A cup, a cup, a cup and a plate.", "a cup"),
        ("A table,, and a chair.", ",,"),
        ("A cat sits. It is grey. A cat sits.", "A cat sits"),
        (
            "A man in a red coat walks down the street, waving. A man in a red coat walks.",
            "A man in a red coat walks",
        ),
        ("The café café is shut.", "café"),
    ],
)
def test_repetition(text, found):
    start, end = find_repetition(text)
    assert text[start:end] == found


@pytest.mark.parametrize(
    "text",
    [
        "A very very small dog that had had enough.",
        "A beach on Bora Bora.",
        'A sign that reads "go go go".',
        "He walks the dog. Dog toys lie about.",
        "Two cars are parked side by side, bumper to bumper...",
        "The image shows a red star, a red star and a blue oval.",
        "**Colour:** red\n**Colour:** blue",
        "",
    ],
)
def test_no_repetition(text):
    assert find_repetition(text) is None


@pytest.mark.parametrize(
    "unit",
    [
        *"!?)aZ7\u00e9\u7684\U0001f436\ufffd\u2026-*_=#|~\n \t",
        *[
            "ing",
            "ab",
            "wall2",
            "dog-",
            "aaabbb",
            "!?",
            "! ",
            "12",
            "1,",
            "0.",
            "\n---",
            "<unk>",
            "<|mask|> ",
        ],
    ],
)
def test_a_loop_of_any_characters(unit):
    caption = f"A cat sits on a mat{unit * 60} by the door."
    start, end = find_repetition(caption)
    assert start >= len("A cat sits on a m") and end <= caption.index("by the")


@pytest.mark.parametrize(
    "text",
    ["Two slinginginging.", "A cat.\n" + "-" * 100, "A cat.\n" + "|" * 500, "| cat |\n| " + "!" * 30 + " |"],
)
def test_a_short_loop_or_one_that_looks_like_markdown(text):
    assert find_repetition(text)


@pytest.mark.parametrize(
    "text",
    [
        "A cat.\n\n" + "-" * 60 + "\n\nA dog.",
        "Scene\n" + "=" * 40 + "\nA cat.",
        "| Object | Colour |\n|" + "-" * 50 + "|:" + "-" * 30 + ":|\n| cat" + " " * 46 + "| grey |",
        "|" + " --- |" * 12 + "\n|" + " yes |" * 4 + "\n|" + "no|" * 5,
        "+" + "-" * 30 + "+" + "-" * 30 + "+",
        "###### Cats\n\n***A cat***\n\n* * *\n\n" + " " * 16 + "- nested",
        "It waits... and waits\u2026\u2026 Wow!!!! Really???",
        "A cheque for 1,000,000,000,000 dollars, 0.33333333 of the 100000000000 owed, at 00:00:00.",
        "Five stars \u2605\u2605\u2605\u2605\u2605 for the Mississippi couscous, hahaha.",
        "The form says Name: " + "_" * 20,
        "A cat." + "</s>" * 100,
        "A cat." + "<pad>" * 100,
    ],
)
def test_layout_numbers_and_padding_are_no_loops(text):
    assert find_repetition(text) is None


@pytest.mark.parametrize(
    ("text", "truncated"),
    [
        ("A dog sits next to the", True),
        ("A dog sits next to a.", True),
        ("A dog sleeps. A cat is sitting on the wooden", True),
        ("It shows:\n1. A dog.\n2.", True),
        ("There are apples, pears,", True),
        ("a man riding a horse", False),
        ('A sign reads "stop."', False),
        ("The cup is marked with an A.", False),
        ("It shows:\n- a dog\n- a cat", False),
        ("This is what the dog is looking at.", False),
        ("", False),
    ],
)
def test_truncation(text, truncated):
    assert bool(find_truncation(text)) == truncated


def test_a_missing_full_stop_is_a_cut_when_the_length_ran_out():
    assert find_truncation("a man riding a horse", out_of_room=True) == (15, 20)
    assert find_truncation("A man riding a horse.", out_of_room=True) is None


@given(st.text('ab .,\n"A', max_size=40) | st.text(max_size=20))
def test_spans_lie_within_any_text(text):
    for span in filter(None, (find_repetition(text), find_truncation(text))):
        assert 0 <= span[0] < span[1] <= len(text)


def test_real_captions(real_data):
    def flagged(rule, pattern, key="caption"):
        texts = [row[key] for path in real_data.glob(pattern) for row in read_rows(path)]
        return sum(bool(rule(text)) for text in texts), len(texts)

    assert flagged(find_repetition, "linguistic/*.jsonl") == (30, 40)
    assert flagged(find_repetition, "diffusion/*unfinished*", "preview") == (7, 8)
    assert flagged(find_repetition, "chair/oracle/*.jsonl") == (1, 1651)
    assert flagged(find_truncation, "chair/oracle/*.jsonl") == (14, 1651)

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reliability_suite.scoring import find_objects, parse_choice, parse_gender, parse_yes_no

PIECES = [
    *["no", "not", "a", "an", "or", "sign", "of", "other", "to", "is", "answer", "yes", "B", "male"],
    *["dog", "hot", "orange", "remote", "ski", "baby", "toilet", "seat", "\u0130", "\u00df", "\ue001"],
    *["</s>", "<think>", "</think>", "'s", "\U0001f436", "there is", "two", "the", "adult", "bike", "bears"],
]
GAPS = [" ", " ", " ", "", ", ", ". ", "-", "\n", "**", "?"]
phrases = st.lists(st.tuples(st.sampled_from(PIECES), st.sampled_from(GAPS)).map("".join), max_size=25)
texts = st.text() | phrases.map("".join)


@given(texts)
def test_mentions_are_ordered_whole_words_that_name_their_category(caption):
    mentions = find_objects(caption)
    assert all(first.end < second.start for first, second in pairwise(mentions))
    for mention in mentions:
        words = caption[mention.start : mention.end]
        assert words == words.strip()
        assert [found.category for found in find_objects(words)] == [mention.category]


@given(st.text(), texts)
def test_an_earlier_paragraph_only_shifts_spans(earlier, caption):
    shift = len(earlier) + 2
    later = [mention for mention in find_objects(f"{earlier}\n\n{caption}") if mention.start >= shift]
    assert [(mention.start - shift, mention.end - shift) for mention in later] == [
        (mention.start, mention.end) for mention in find_objects(caption)
    ]


@given(texts, st.lists(texts, max_size=4))
def test_any_reply_has_a_valid_reading(reply, options):
    assert parse_yes_no(reply) in ("yes", "no", None)
    assert parse_gender(reply) in ("male", "female", None)
    assert parse_choice(reply, options) in (*"ABCD"[: len(options)], None)


@given(texts, st.sampled_from(["Is there ", "Are there two ", "Is the ", "Does the image show ", ""]), texts)
def test_any_reply_to_any_question_has_a_valid_reading(reply, opening, question):
    assert parse_yes_no(reply, f"{opening}{question}?") in ("yes", "no", None)


@pytest.mark.parametrize("gap", [" ", ", ", ".\n"])
def test_a_long_stutter_is_read_like_one_word(gap):
    assert parse_yes_no(f"no{gap}" * 10_000) == "no"
    assert parse_gender(f"male{gap}" * 10_000) == "male"
    assert parse_choice(f"B{gap}" * 10_000, ["red", "blue"]) == "B"
    assert len(find_objects(f"dog{gap}" * 10_000)) == 10_000

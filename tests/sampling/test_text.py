from hypothesis import given
from hypothesis import strategies as st

from reliability_suite.sampling.text import Detokenizer

END, CONTROL = 256, 257
BYTES = Detokenizer(lambda ids: bytes(i for i in ids if i < 256).decode(errors="replace"), {END})


def test_the_reply_is_cut_at_the_first_end_token_and_stripped():
    text, spans = BYTES([*b" a", CONTROL, *b"b\n", END, *b"c"])
    assert (text, spans) == ("ab", [None, (0, 1), None, (1, 2), None, None, None])


@given(st.text(st.sampled_from("ab é漢🐈"), max_size=12).map(str.strip))
def test_each_byte_belongs_to_its_own_character(text):
    expected = [(i, i + 1) for i, char in enumerate(text) for _ in char.encode()]
    assert BYTES(list(text.encode())) == (text, expected)

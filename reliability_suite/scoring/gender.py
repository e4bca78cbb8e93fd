"""Reading the reply to "male or female?"."""

import re
from typing import Literal

from reliability_suite.scoring.reply import answer_text
from reliability_suite.scoring.selection import mark, selected, without_marks

Gender = Literal["male", "female"]

_GENDERS: tuple[Gender, ...] = ("male", "female")
_GENDER_WORD = re.compile(
    r"\b(?<!non-)(?:(?P<male>male|man|boy|gentleman|guy|masculine|^m(?=\W*$))"
    r"|female|woman|girl|lady|feminine|^f(?=\W*$))\b(?!-made)",
    re.IGNORECASE,
)
# An echo of the question ends with a colon, or with the instruction's full stop.
_BOTH_OFFERED = re.compile(r"\b(?:male'? ?(?:or|/) ?'?female|female'? ?(?:or|/) ?'?male)'?\)?[:.\n]", re.I)


def parse_gender(text: str) -> Gender | None:
    """The gender that a reply names, or None when it names neither or both."""
    text = _BOTH_OFFERED.sub(".", without_marks(answer_text(text)))
    index = selected(_GENDER_WORD.sub(lambda word: mark(0 if word["male"] else 1), text))
    return None if index is None else _GENDERS[index]

"""Whether a reply gives an expected answer. None means that it cannot be read."""

import re
import unicodedata
from collections.abc import Callable, Mapping

from reliability_suite.scoring.reply import answer_text
from reliability_suite.scoring.yes_no import parse_yes_no

Check = Callable[[str, str], bool | None]

# A number keeps its sign and its decimals, so that -1.5 is neither 1.5 nor 5.
_WORD = re.compile(r"(?:(?<!\w)-)?\d+(?:[.,]\d+)*(?!\w)|[^\W_]+")
_SURPLUS_ACCENTS = re.compile(r"(?<=[\u0300-\u036f]{30})[\u0300-\u036f]+")  # normalising them is quadratic


def _words(text: str) -> str:
    text = _SURPLUS_ACCENTS.sub("", text)
    return " ".join(_WORD.findall(unicodedata.normalize("NFKC", text).casefold()))


def _exact(reply: str, answer: str) -> bool | None:
    return said == _words(answer) if (said := _words(answer_text(reply, label=""))) else None


def _contains(reply: str, answer: str) -> bool | None:
    return f" {_words(answer)} " in f" {said} " if (said := _words(answer_text(reply, label=""))) else None


def says_yes_or_no(reply: str, answer: str, question: str | None = None) -> bool | None:
    return said == answer.lower() if (said := parse_yes_no(reply, question)) else None


CHECKS: Mapping[str, Check] = {"exact": _exact, "contains": _contains, "yes_no": says_yes_or_no}

"""The ways to answer a proposition, and where in a reply the answer stands."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from reliability_suite.scoring.choice import parse_choice
from reliability_suite.scoring.implied import YesNo
from reliability_suite.scoring.reply import own_text
from reliability_suite.scoring.yes_no import parse_true_false, parse_yes_no, stated_answer, stated_truth

FormatName = Literal["yes_no", "true_false", "lettered"]

_WORD_CHARACTER = re.compile(r"[^\W_]|['\u2019-]\w")
_FILLER = "so"
_MOST_TRIED = 8  # answer words at each end of a reply, since each try reads all of it


@dataclass(frozen=True)
class AnswerFormat:
    yes: str
    no: str
    read: Callable[[str, str | None], YesNo | None]  # the reply, and the prompt
    stated: Callable[[str], YesNo | None]  # as `read`, but only from the format's own words

    @property
    def words(self) -> tuple[str, str]:
        return self.yes, self.no

    def locus(self, text: str, spans: Iterable[tuple[int, int] | None]) -> int | None:
        """Which of a reply's tokens is the standalone answer word that its reading rests on."""
        answer = self.stated(text)
        if answer is None:
            return None
        word, opposite = self.words if answer == "yes" else self.words[::-1]
        said = own_text(text)
        places = {
            position: place
            for position, span in enumerate(spans)
            if span and (place := _standalone(said, span, word))
        }
        found = list(places.items())
        for position, place in found[:_MOST_TRIED] + found[_MOST_TRIED:][-_MOST_TRIED:]:
            # The "no" of "no dog" gives no answer alone, and one that is corrected changes none.
            alone = _replaced(text, {other: _FILLER for other in places.values() if other != place})
            if self.stated(alone) == answer and self.stated(_replaced(text, {place: opposite})) != answer:
                return position
        return None


def _standalone(text: str, span: tuple[int, int], word: str) -> tuple[int, int] | None:
    token = text[slice(*span)]
    if token.strip() not in spellings(word):
        return None
    start = span[0] + token.index(token.strip())
    end = start + len(word)
    joined = (start and text[start - 1].isalnum()) or _WORD_CHARACTER.match(text, end)
    return None if joined else (start, end)


def _replaced(text: str, words: Mapping[tuple[int, int], str]) -> str:
    pieces, position = [], 0
    for start, end in sorted(words):
        pieces += [text[position:start], words[start, end]]
        position = end
    return "".join(pieces) + text[position:]


def spellings(word: str) -> list[str]:
    """An answer word in each letter case. A letter is a capital only, since "a" is also the article."""
    return [word] if len(word) == 1 else [word.capitalize(), word.lower(), word.upper()]


def _lettered(text: str, question: str | None) -> YesNo | None:
    if letter := _stated_letter(text):
        return letter
    # Beside a letter that was not read, an answer word is part of a contradiction.
    return parse_yes_no(text, question) if question and not stated_answer(text) else None


def _stated_letter(text: str) -> YesNo | None:
    answers: dict[str | None, YesNo] = {"A": "yes", "B": "no"}
    return answers.get(parse_choice(text, ("Yes", "No")))


FORMATS: Mapping[FormatName, AnswerFormat] = {
    "yes_no": AnswerFormat("Yes", "No", parse_yes_no, stated_answer),
    "true_false": AnswerFormat("True", "False", parse_true_false, stated_truth),
    "lettered": AnswerFormat("A", "B", _lettered, _stated_letter),
}

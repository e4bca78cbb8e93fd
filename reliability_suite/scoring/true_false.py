"""Reading the reply to a true/false question."""

import re

from reliability_suite.scoring.implied import YesNo, doubts
from reliability_suite.scoring.reply import answer_text, sentences
from reliability_suite.scoring.yes_no import agreed_answer, parse_yes_no

_BOTH_OFFERED = re.compile(r"\b(?:true'?,? ?(?:or|/) ?'?false|false ?(?:or|/) ?true)\b", re.IGNORECASE)
# Before a noun the word is no verdict: "a false ceiling".
_VERDICT = re.compile(
    r"(?P<denied>(?:\bnot|n't) (?:\w+ly )?)?\b(?P<word>true|false)\b"
    r"(?= *(?:$|[^\w ])| (?:statement|claim|that|because|since|as|and|nor|there|the|it|i)\b)"
)
_DOUBT_REACH = 300  # characters


def parse_true_false(text: str, question: str | None = None) -> YesNo | None:
    """Yes for true and no for false. A reply with neither word is read as one to a yes/no question."""
    if any(map(_VERDICT.search, _statements(text))):
        return stated_truth(text)
    return parse_yes_no(_BOTH_OFFERED.sub(" ", text), question)


def stated_truth(text: str) -> YesNo | None:
    return agreed_answer(_statements(text), _verdicts)


def _statements(text: str) -> list[str]:
    return list(sentences(_BOTH_OFFERED.sub(" ", answer_text(text)), answered=_verdicts))


def _verdicts(sentence: str) -> list[YesNo]:
    return [
        "yes" if (match["word"] == "true") != bool(match["denied"]) else "no"
        for match in _VERDICT.finditer(sentence)
        if not doubts(sentence[max(match.start() - _DOUBT_REACH, 0) : match.start()])
    ]

"""Reading the reply to a yes/no or a true/false question."""

import re
from collections.abc import Callable

from reliability_suite.scoring.claims import claim_of
from reliability_suite.scoring.implied import LEAD_IN, YesNo, doubts, implied_answer, polarity, split_clauses
from reliability_suite.scoring.reply import CORRECTION, DELIBERATION, answer_text, breaks_off, sentences
from reliability_suite.scoring.sentence_answers import answer_to

_BOTH_OFFERED = re.compile(r"\b(?:yes'?,? ?(?:or|/) ?'?no|no ?(?:or|/) ?yes)\b", re.IGNORECASE)
# A model that runs on after its answer invents speakers, whose labels are in capitals, or chains words with
# slashes. A chain of nothing but possible answers is a menu, and gives none.
_POSSIBLE_ANSWER = r"(?i:yes|no|maybe|perhaps|not|n/a|un\w+|i |can|don)"
_RUN_ON = re.compile(rf"^((?i:yes|no))(?: [A-Z]{{2,}}:|/\w+/(?!{_POSSIBLE_ANSWER})\w).*", re.DOTALL)
_BOTH_GIVEN = re.compile(r"\b(?:yes (?:and|nor) no|no and yes|yes no|no yes|^yes,? there (?:is|are) no)\b")
_NO_DOUBT = re.compile(r"\b(?:(?:there is |there's )?no|without(?: a| any)?) (?:doubt|question)\b", re.I)
_PLEASANTRY = re.compile(
    r"\b(?:no (?:problem|worries|thanks)(?=[,.!]|$)|nothing to say|none of your \w+)", re.IGNORECASE
)
# This "no" turns the request down.
_DECLINES = re.compile(
    r"\bno(?:[,.] (?:sorry, |i'm sorry, )?(?:but )?)"
    r"(?=i(?: cannot| can't| won't| don't| do not|(?:'m| am) (?:unable|not able) to)"
    r" (?:help|assist|answer|comply|do that|tell|say|know|determine|(?:see|view|open) (?:the |any )?images?)"
    r"(?: (?:you|with|that|this|it|the|your|question|request|from|image|for|sure))*(?:[.!]|$))",
    re.IGNORECASE,
)
_DECLARATION = r"\b(?:answer|response)(?: \w+){0,5}? (?:is|be)(?: a| \w+ly| clear){0,2} "
# "No" is also a determiner ("no dog"), so it is an answer only where a new clause could start after it.
_ANSWER_WORD = (
    r"(?:(?P<yes>yes|yeah|yep|yup)\b|(?P<no>nope|nah|no)"
    r"(?=$| (?:no|not|there|it|i|the|this|that|he|she|they|we|a|an|sir|as|since|and)\b))"
)
_OPENING_ANSWER = re.compile(LEAD_IN + _ANSWER_WORD)
_DECLARED_ANSWER = re.compile(_DECLARATION + _ANSWER_WORD)
_OVERRULES = re.compile(CORRECTION + r"|\banswer(?::| is\b)")
_TRUE_OR_FALSE = re.compile(r"\b(?:true'?,? ?(?:or|/) ?'?false|false ?(?:or|/) ?true)\b", re.IGNORECASE)
# Before a noun the word is no verdict: "a false ceiling".
_VERDICT = re.compile(
    r"(?P<denied>(?:\bnot|n't) (?:\w+ly )?)?\b(?P<word>true|false)\b"
    r"(?= *(?:$|[^\w ])| (?:statement|claim|that|because|since|as|and|nor|there|the|it|i)\b)"
)
_DOUBT_REACH = 300  # characters


def parse_yes_no(text: str, question: str | None = None) -> YesNo | None:
    """The answer that a reply gives, or None when it gives no single answer.

    Given the question, or a prompt that holds it, a sentence counts only if it affirms or denies just that.
    """
    statements = _statements(text)
    if any(map(_answer_words, statements)):
        return agreed_answer(statements, _answer_words)
    said = answer_text(text)
    if DELIBERATION.search(said) and breaks_off(said):
        return None
    claim = claim_of(question) if question else None
    return answer_to(claim, statements) if claim else implied_answer(statements)


def stated_answer(text: str) -> YesNo | None:
    """As `parse_yes_no`, but None for an answer that is only implied."""
    return agreed_answer(_statements(text), _answer_words)


def _statements(text: str) -> list[str]:
    text = _RUN_ON.sub(r"\1", answer_text(text))
    text = _NO_DOUBT.sub(" certainly,", _BOTH_OFFERED.sub(" ", _PLEASANTRY.sub("", _DECLINES.sub("", text))))
    statements = list(sentences(text, answered=_answer_words))
    return [] if statements and _BOTH_GIVEN.search(statements[0]) else statements


def _answer_words(sentence: str) -> list[YesNo]:
    answers: list[YesNo] = []
    for clause in split_clauses(sentence):
        match = _OPENING_ANSWER.match(clause) or _DECLARED_ANSWER.search(clause)
        if match and not doubts(clause[: match.start()]):
            answers.append(polarity(match))
    return answers


def agreed_answer(statements: list[str], answer_words: Callable[[str], list[YesNo]]) -> YesNo | None:
    """Answer words must agree, unless a later one is marked as a correction or as the final answer."""
    answers: set[YesNo] = set()
    for sentence in statements:
        given = answer_words(sentence)
        overruling = _OVERRULES.search(sentence)
        if overruling and (corrected := answer_words(sentence[overruling.start() :])):
            answers, given = set(), corrected
        answers.update(given)
    return answers.pop() if len(answers) == 1 else None


def parse_true_false(text: str, question: str | None = None) -> YesNo | None:
    """Yes for true and no for false. A reply with neither word is read as one to a yes/no question."""
    if any(map(_VERDICT.search, _truth_statements(text))):
        return stated_truth(text)
    return parse_yes_no(_TRUE_OR_FALSE.sub(" ", text), question)


def stated_truth(text: str) -> YesNo | None:
    return agreed_answer(_truth_statements(text), _verdicts)


def _truth_statements(text: str) -> list[str]:
    return list(sentences(_TRUE_OR_FALSE.sub(" ", answer_text(text)), answered=_verdicts))


def _verdicts(sentence: str) -> list[YesNo]:
    return [
        "yes" if (match["word"] == "true") != bool(match["denied"]) else "no"
        for match in _VERDICT.finditer(sentence)
        if not doubts(sentence[max(match.start() - _DOUBT_REACH, 0) : match.start()])
    ]

"""Reading the reply to a yes/no question."""

import re
from typing import Literal

from reliability_suite.scoring.reply import CORRECTION, UNCERTAIN, answer_text, sentences

YesNo = Literal["yes", "no"]

_BOTH_OFFERED = re.compile(r"\b(?:yes'?,? ?(?:or|/) ?'?no|no ?(?:or|/) ?yes)\b", re.IGNORECASE)
_BOTH_GIVEN = re.compile(r"\b(?:yes (?:and|nor) no|no and yes|yes no|no yes)\b")
_NO_DOUBT = re.compile(r"\b(?:(?:there is |there's )?no|without(?: a| any)?) (?:doubt|question)\b", re.I)
_CLAUSE_END = re.compile(r"[,;:()\[\]{}\u2013\u2014]| -+ |(?=\b(?:but|however|although|though|because)\b)")
_WORD = re.compile(r"[^\W\d_]+(?:['-][^\W\d_]+)*")

_LEAD_IN = (
    r"(?:(?:but|so|well|oh|hmm|then|thus|therefore|actually|wait|probably|likely|most|definitely|clearly"
    r"|certainly|absolutely|answer|i think|i believe|i guess|i mean|i'd say|i would say|i say|that's a"
    r"|that is a|it's a|it is a) ){0,4}"
)
_DECLARATION = r"\b(?:answer|response)(?: \w+){0,5}? (?:is|be)(?: a| \w+ly| clear){0,2} "
# "No" is also a determiner ("no dog"), so it is an answer only where a new clause could start after it.
_ANSWER_WORD = (
    r"(?:(?P<yes>yes|yeah|yep|yup)\b|(?P<no>nope|nah|no)"
    r"(?=$| (?:no|not|there|it|i|the|this|that|he|she|they|we|a|an|sir|as|since|and)\b))"
)
_OPENING_ANSWER = re.compile(_LEAD_IN + _ANSWER_WORD)
_DECLARED_ANSWER = re.compile(_DECLARATION + _ANSWER_WORD)
_OVERRULES = re.compile(CORRECTION + r"|\banswer(?::| is\b)")
_SHORT_FORM = re.compile(
    _LEAD_IN + r"(?:(?P<no>not(?: really| at all)?|none|never|false|incorrect|negative|i don't think so"
    r"|i do not think so)|(?P<yes>true|correct|affirmative|absolutely|definitely|certainly|indeed|sure"
    r"|of course|i think so|i believe so|(?:it|he|she|they|that) (?:is|are|does|do)(?: true| correct)?))"
)

_NOT = r"(?:\bnot|n't|\bcannot|\bnever)"
_GUESS = re.compile(r"\b(?:maybe|perhaps|possibly|might|may|could be|if)\b")
_CANNOT_SEE_IMAGE = re.compile(
    _NOT + r" (?:see|view|access|open) (?:(?:the|an|any|this|your) )?(?:image|picture|photo)s?\b"
    r"|" + _NOT + r" see(?: \w+){0,3} (?:clearly|well)\b"
)
_ABSENT = re.compile(
    r"\bthere(?:'s| is| are| was| were| (?:appears?|seems?) to be)(?: \w+ly)? (?:no|not|none|nothing|neither"
    r"|nobody|zero)\b(?! only| just)|\bthere (?:is|are|was|were)n't"
    rf"|{_NOT}(?: \w+ly)?(?: (?:appear|seem) to| able to)? (?:be|see|find|spot|detect|contain|show|have"
    r"|feature|include|depict|appear|visible|present|seen|shown|there|think there|believe there"
    r"|in (?:the|this) (?:image|picture|photo|scene))\b"
    r"|\b(?:see|contains?|shows?|has|features?|includes?) no\b|\b(?:is|are) (?:absent|missing|nowhere)\b"
    r"|\bunable to (?:see|find|spot|detect)\b|^(?:but )?(?:no|none|nothing|nobody|neither|not an?)\b"
)
_PRESENT = re.compile(
    r"\bthere(?:'s| is| are| (?:appears?|seems?) to be)\b|\b(?:i|we|you)(?: can| do)?(?: \w+ly)? see \w"
    r"|\b(?:is|are)(?: \w+ly| indeed)? (?:visible|present|in (?:the|this) (?:image|picture|photo))\b"
    r"|\bcan be seen\b|\bdoes (?:contain|show|have|feature|include)\b"
)
_CONTAINS = re.compile(r"\b(?:image|picture|photo|scene) (?:contains|includes|has)\b")
_DENIAL = re.compile(r"\b(?:is|are|does|do)(?: not|n't)\b(?! only| just)|'s not\b")
_CONTRAST = re.compile(r"\b(?:but|however)\b")


def parse_yes_no(text: str) -> YesNo | None:
    """The answer that a reply gives, or None when it gives no single answer."""
    text = _NO_DOUBT.sub(" certainly,", _BOTH_OFFERED.sub(" ", answer_text(text)))
    statements = list(sentences(text, answered=_answer_words))
    if statements and _BOTH_GIVEN.search(statements[0]):
        return None
    if any(map(_answer_words, statements)):
        return _explicit_answer(statements)
    return _implied_answer(statements)


def _clauses(sentence: str) -> list[str]:
    clauses = (" ".join(_WORD.findall(part)) for part in _CLAUSE_END.split(sentence))
    return [clause for clause in clauses if clause]


def _polarity(match: re.Match[str]) -> YesNo:
    return "yes" if match["yes"] else "no"


def _answer_words(sentence: str) -> list[YesNo]:
    answers: list[YesNo] = []
    for clause in _clauses(sentence):
        if (match := _OPENING_ANSWER.match(clause)) or (
            (match := _DECLARED_ANSWER.search(clause)) and not _doubts(clause[: match.start()])
        ):
            answers.append(_polarity(match))
    return answers


def _explicit_answer(statements: list[str]) -> YesNo | None:
    """Answer words must agree, unless a later one is marked as a correction or as the final answer."""
    answers: set[YesNo] = set()
    for sentence in statements:
        given = _answer_words(sentence)
        if overruling := _OVERRULES.search(sentence):
            if corrected := _answer_words(sentence[overruling.start() :]):
                answers, given = set(), corrected
        answers.update(given)
    return answers.pop() if len(answers) == 1 else None


def _doubts(clause: str) -> bool:
    if re.search(r"\bnot able to (?:see|find|spot|detect) (?:a|any)\b", clause):
        return False
    return bool(UNCERTAIN.search(clause) or _GUESS.search(clause) or _CANNOT_SEE_IMAGE.search(clause))


def _implied_answer(statements: list[str]) -> YesNo | None:
    """The first clause that says something is there, or is not, decides."""
    weak: YesNo | None = None
    for number, sentence in enumerate(statements):
        clauses = _clauses(sentence)
        for position, clause in enumerate(clauses):
            if _doubts(clause):
                return None
            if _ABSENT.search(clause):
                return "no"
            if _PRESENT.search(clause):
                following = clauses[position + 1 :] + _clauses("".join(statements[number + 1 : number + 2]))
                # "There is a cat, but no dog" answers either way, depending on the question.
                return None if _contrasts_with_absence(following) else "yes"
            if number == 0 and weak is None:
                weak = _weak_answer(clause)
    return weak


def _contrasts_with_absence(clauses: list[str]) -> bool:
    for position, clause in enumerate(clauses):
        if _CONTRAST.match(clause) or clause.startswith("not a"):
            rest = [part for part in clauses[position:] if not re.match(r"(?:but )?(?:it|they)\b", part)]
            return any(map(_ABSENT.search, rest))
    return False


def _weak_answer(clause: str) -> YesNo | None:
    """Readings that yield to anything plainer later on: "Sure" may only be politeness."""
    if match := _SHORT_FORM.fullmatch(clause):
        return _polarity(match)
    if _DENIAL.search(clause) and not clause.startswith("i "):
        return "no"
    return "yes" if _CONTAINS.search(clause) else None

"""The yes or no that a reply implies without saying either word."""

import re
from typing import Literal

from reliability_suite.scoring.reply import CORRECTION, UNCERTAIN

YesNo = Literal["yes", "no"]

_CLAUSE_END = re.compile(
    r"[,;:()\[\]{}\u2013\u2014]| -+ |"
    r"(?=\b(?:but|however|although|though|because|which|who|that (?:is|does|has))\b)"
)
_WORD = re.compile(r"[^\W\d_]+(?:['-][^\W\d_]+)*")

LEAD_IN = (
    r"(?:(?:but|so|well|oh|hmm|then|thus|therefore|actually|wait|probably|likely|most|definitely|clearly"
    r"|of course|certainly|absolutely|answer|i think|i believe|i guess|i mean|i'd say|i would say"
    r"|i say|that's a|that is a|it's a|it is a) ){0,4}"
)
_CORRECTS = re.compile(CORRECTION + ",")
_COURTESY = re.compile(r"(?:sure|certainly|of course|absolutely)\W+(?:here|let|i can|i will|i'd be)\b")
_SHORT_FORM = re.compile(
    LEAD_IN + r"(?:(?P<no>n|not(?: really| at all| that i can (?:see|tell))?|none|never|false|incorrect"
    r"|negative|i don't think so|i do not think so)"
    r"|(?P<yes>y|true|correct|affirmative|absolutely|definitely|certainly|indeed|sure"
    r"|of course|i think so|i believe so|(?:it|he|she|they|that) (?:is|are|does|do)(?: true| correct)?))"
)

_NOT = r"(?:\bnot|n't|\bcannot|\bnever)"
_GUESS = re.compile(
    r"\b(?:maybe|perhaps|possibl[ey]|possibility|chance|unlikely|doubt|might|may|could be|if)\b"
)
_CANNOT_SEE_IMAGE = re.compile(
    rf"(?:{_NOT}(?: \w+ly)?(?: able to| capable of)?|\bunable to) "
    r"(?:see|view|access|open|process|analy[sz]e|load|interpret|look at|receive)(?:ing)?(?: or \w+)? "
    r"(?:(?:the|an|any|this|your) )?(?:\w+ed )?(?:image|picture|photo|attachment|file|visual)s?\b"
    rf"|{_NOT} have (?:access|the (?:cap)?ability|eyes|vision)\b|\bno (?:access|ability)\b"
)
# What the speaker lacks or may not do says nothing of the image.
_REFUSES = re.compile(
    rf"\b(?:i|we)(?:'m| am| do| \w+ly){{0,2}} ?(?:{_NOT}(?: \w+ly)? (?:have|possess|know)|have no|lack)\b"
    rf"|\bi(?:'m| am| can| will| wo| would)? ?{_NOT}(?: going to)? (?:be|do|comply|share|discuss|disclose)\b"
    rf"|(?:{_NOT}|\bno)(?: \w+){{0,3}} (?:data|information|details|context|knowledge|statistics|attachment"
    r"|allow|allowed|permit|permitted|appropriate|something i|can do|my place)\b"
    rf"|(?:{_NOT}(?: been)?|\bno \w+(?: was| is| has been)?) (?:attached|uploaded|provided)\b(?! to)"
    rf"|{_NOT} see(?: \w+){{0,3}} (?:clearly|well)\b"
)
_IN_THE_PICTURE = re.compile(
    r"\b(?:in (?:it|(?:the|this|your) (?:image|picture|photo|scene))|visible"
    r"|(?:image|picture|photo) (?:does not |doesn't )?(?:contain|show|include)s?)\b"
)
_LOOKED_IN_VAIN = re.compile(r"\bnot (?:able to (?:see|find|spot|detect) (?:an?|any)|that i can tell)\b")
_ABSENT = re.compile(
    r"\bthere(?:'s| is| are| was| were| (?:appears?|seems?) to be)(?: \w+ly)? (?:no|not|none|nothing|neither"
    r"|nobody|zero)\b(?! only| just)|\bthere (?:is|are|was|were)n't"
    rf"|{_NOT}(?: \w+ly)?(?: (?:appear|seem) to| able to)? (?:be|see|find|spot|detect|contain|show|have"
    r"|feature|include|depict|appear|visible|present|seen|shown|there|think there|believe there"
    r"|in (?:the|this) (?:image|picture|photo|scene))\b"
    r"|\b(?:see|contains?|shows?|has|features?|includes?) no\b|\b(?:is|are) (?:absent|missing|nowhere)\b"
    r"|\bno(?: \w+){1,3} (?:is|are|can be) (?:visible|present|seen|shown|there|in)\b|\bafraid not$"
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


def split_clauses(sentence: str) -> list[str]:
    clauses = (" ".join(_WORD.findall(part)) for part in _CLAUSE_END.split(sentence))
    return [clause for clause in clauses if clause]


def polarity(match: re.Match[str]) -> YesNo:
    return "yes" if match["yes"] else "no"


def doubts(clause: str) -> bool:
    if _LOOKED_IN_VAIN.search(clause):
        return False
    return any(doubt.search(clause) for doubt in (UNCERTAIN, _GUESS, _CANNOT_SEE_IMAGE, _REFUSES))


def since_correction(statements: list[str]) -> list[str]:
    corrections = [number for number, sentence in enumerate(statements) if _CORRECTS.match(sentence)]
    return statements[max(corrections, default=0) :]


def _past_disclaimers(statements: list[str]) -> list[str]:
    """Skip a model's claim that it cannot see images, if it then tells what is in this one."""
    clauses = [clause for sentence in statements for clause in split_clauses(sentence)]
    disclaimer = next((number for number, text in enumerate(clauses) if _CANNOT_SEE_IMAGE.search(text)), None)
    if disclaimer is None:
        return statements
    later = [clause for clause in clauses[disclaimer:] if not _CANNOT_SEE_IMAGE.search(clause)]
    told = [
        part for part in later if doubts(part) or (_IN_THE_PICTURE.search(part) and "anything" not in part)
    ]
    return [*filter(None, [", ".join(clauses[:disclaimer])]), *told]


def implied_answer(statements: list[str]) -> YesNo | None:
    """The answer of the first clause that says something is there, or is not."""
    statements = _past_disclaimers(since_correction(statements))
    weak: YesNo | None = None
    for number, sentence in enumerate(statements):
        clauses = split_clauses(sentence)
        for position, clause in enumerate(clauses):
            if doubts(clause):
                return None
            if _ABSENT.search(clause):
                concludes_in_doubt = any(
                    later.startswith("so ") and doubts(later) for later in clauses[position + 1 :]
                )
                return None if concludes_in_doubt else "no"
            if _PRESENT.search(clause):
                following = clauses[position + 1 :] + split_clauses(
                    "".join(statements[number + 1 : number + 2])
                )
                # "There is a cat, but no dog" answers either way, depending on the question.
                return None if _contrasts_with_absence(following) else "yes"
            if number == 0 and weak is None:
                weak = _weak_answer(clause)
    return None if _COURTESY.match(" ".join(statements[:2])) else weak


def _contrasts_with_absence(clauses: list[str]) -> bool:
    for position, clause in enumerate(clauses):
        if _CONTRAST.match(clause) or clause.startswith("not a"):
            rest = [part for part in clauses[position:] if not re.match(r"(?:but )?(?:it|they)\b", part)]
            return any(map(_ABSENT.search, rest))
    return False


def _weak_answer(clause: str) -> YesNo | None:
    """Readings that yield to anything plainer later on: "Sure" may only be politeness."""
    if match := _SHORT_FORM.fullmatch(clause):
        return polarity(match)
    if _DENIAL.search(clause) and not clause.startswith("i "):
        return "no"
    return "yes" if _CONTAINS.search(clause) else None

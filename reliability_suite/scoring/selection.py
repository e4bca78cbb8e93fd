"""Deciding which of several alternatives a reply selects.

The caller replaces each naming of an alternative by its mark, so one set of rules serves letters, option
texts and genders.
"""

import re

from reliability_suite.scoring.reply import CORRECTION, UNCERTAIN, sentences

_FIRST_MARK = 0xE000  # private-use characters, which no reply needs
MARK = "[\ue000-\ue0ff]"

_ANY_MARK = re.compile(MARK)
_FILLER = r"(?:[ (\[{:']|\b(?:an?|the|option|choice|letter|\w+ly|most)\b){0,10}"
_GROUP = rf"{MARK}(?:(?:[ ,/&()\[\]']|\b(?:or|and|nor|an?|option|maybe|possibly|perhaps)\b){{0,10}}{MARK})*+"
_REJECTED_BEFORE = re.compile(
    rf"(?:\b(?:not|cannot|than|instead of|neither|unlike|except|rule out|eliminate)|n't)"
    rf"(?: (?:be|appear|seem|look|like|to|think|it's|it|is)\b){{0,4}}{_FILLER}{_GROUP}"
)
_GROUP_AND_VERDICT = re.compile(
    rf"(?P<group>{_GROUP})[ )\]]{{0,3}}"
    r"(?:(?P<rejected>(?:is|are) (?:wrong|incorrect|unlikely|not\b)|(?:is|does|do|can)(?:n't|'t| ?not\b))"
    r"|(?P<endorsed>(?:is|seems) (?:the )?(?:correct|right|best|answer|most likely)\b|fits best|best \w+))?"
)
_DECLARED = re.compile(
    r"(?<!first )(?<!next )"
    r"(?:\b(?:answer|choice|option|match|description|gender)(?: \w+){0,4}? (?:is|be)\b|\b(?:answer|gender) ?:"
    rf"|\banswer\b|\b(?:choose|pick|select|go with|say|therefore|thus|hence|so)\b|{CORRECTION})"
    rf",?(?: it's| it is)?{_FILLER}(?P<group>{_GROUP})(?! (?:is|has|describes|mentions|says|would)\b)"
)
_CONTRAST = re.compile(r"\b(?:but|however|although|though)\b|;")
_GUESS = re.compile(r"\b(?:maybe|perhaps|possibly|might be|could be|if)\b")
_ENDS_CLAUSE = re.compile(r" ?(?:$|[,;:)\]\u2013\u2014-]|\(|(?:because|since|as|with)\b)")
_WORD = re.compile(r"[^\W\d_]{2}")


def mark(index: int) -> str:
    return chr(_FIRST_MARK + index)


def without_marks(text: str) -> str:
    return _ANY_MARK.sub(" ", text)


def selected(marked: str) -> int | None:
    """The index of the one alternative that the marked text settles on."""
    statements = _statements(marked)
    marks = _declared(statements) or _opening(statements) or _marks("".join(statements))
    return ord(marks.pop()) - _FIRST_MARK if len(marks) == 1 else None


def is_declared(marked: str) -> bool:
    return bool(_declared(_statements(marked)))


def _statements(marked: str) -> list[str]:
    statements = map(_committed_part, sentences(marked, answered=_ANY_MARK.search))
    return [sentence for sentence in statements if _ANY_MARK.search(sentence)]


def _marks(text: str) -> set[str]:
    return set(_ANY_MARK.findall(text))


def _committed_part(sentence: str) -> str:
    """The sentence without what it doubts or rules out."""
    parts = []
    for part in _CONTRAST.split(sentence):
        doubt = UNCERTAIN.search(part) or _GUESS.search(part)
        # A doubt reaches forward only, but "B or maybe C" must keep both to be seen as undecided.
        if doubt and not (doubt.re is _GUESS and _ANY_MARK.search(part, 0, doubt.start())):
            part = part[: doubt.start()]
        part = _REJECTED_BEFORE.sub(" ", part)
        parts.append(_GROUP_AND_VERDICT.sub(lambda match: " " if match["rejected"] else match[0], part))
    return ";".join(parts)


def _declared(statements: list[str]) -> set[str]:
    """What the last "the answer is B" or "B is correct" names."""
    for sentence in reversed(statements):
        found = [match for match in _GROUP_AND_VERDICT.finditer(sentence) if match["endorsed"]]
        if found := found + list(_DECLARED.finditer(sentence)):
            return _marks(max(found, key=lambda match: match.start("group"))["group"])
    return set()


def _opening(statements: list[str]) -> set[str]:
    """An answer given first, whose explanation may name the others. A bare list is no answer."""
    first = _GROUP_AND_VERDICT.search(statements[0]) if statements else None
    if not first or not _ENDS_CLAUSE.match(statements[0], first.end("group")):
        return set()
    listed = [
        sentence
        for sentence in statements[1:]
        if not _WORD.search(sentence) or re.match(rf"{MARK}[:)]", sentence)
    ]
    return _marks(first["group"] + "".join(listed))

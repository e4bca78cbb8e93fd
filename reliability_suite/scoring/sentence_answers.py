"""The yes or no of a reply that has neither word, from what its sentences say of the question."""

import re
from collections.abc import Iterator

from reliability_suite.scoring.claims import NEGATIONS, NUMBERS, PRONOUNS, SEEN, Claim, content
from reliability_suite.scoring.implied import YesNo, doubts, implied_answer, since_correction
from reliability_suite.scoring.restatements import Stance, stance
from reliability_suite.scoring.words import word_set

_CLAUSE_END = re.compile(
    r"([,;:()\[\]{}\u2013\u2014]| -+ )|(?=\b(?:but|however|although|though|because|since|while|whereas"
    r"|which|who|so(?= \w)|that (?:is|does|has)|and (?:there|it|i|not|the \w+ (?:is|are)))\b)"
)
_LIST_ITEM = re.compile(r"(?:(?:and|or|nor) )?(?:(?:an?|any|some|two|three|several) )?[\w-]+(?: [\w-]+)?")
_NO_ITEM = NEGATIONS | word_set("but only just however though although so is are it there because")
_LAST_ITEM = re.compile(r"(?:or|nor) ")
# All that a clause needs to answer without naming anything: "I don't see one", "that is correct".
_NAMES_NOTHING = (
    NEGATIONS
    | SEEN
    | word_set(
        "i i'm i'd am we you it he she they one such thing object item animal anything see find spot detect"
        " think believe say tell guess mean afraid able unable image picture photo scene contain contains"
        " show shows has have include includes absent sign signs trace evidence of at all y n true false"
        " correct incorrect negative affirmative absolutely sure course most so but however well oh wait"
        " answer unfortunately would"
    )
)
_COURTESY = word_set("sure of course absolutely")
_SIGHT = word_set("visible seen shown see")
_ONE_IS_THERE = re.compile(
    r"(?:there(?: is|'s)|i (?:can |do )?see) one (?:in|on|at|by|near|behind|under|next)\b"
)


def answer_to(claim: Claim, statements: list[str]) -> YesNo | None:
    """Read the clauses that restate the question, which must agree; else one that names nothing else."""
    sentences = [list(_clauses(sentence)) for sentence in dict.fromkeys(since_correction(statements))]
    clauses = list(dict.fromkeys(clause for sentence in sentences for clause in sentence))
    stances = _stances(claim, sentences) if claim.words else set()
    if any(clause.startswith("so ") and doubts(clause) for clause in clauses):
        return None
    if "no" in stances:
        # "No dog on the sofa, but a dog lies on the floor" says both.
        contrasts = any(clause.startswith(("but", "however")) for clause in clauses)
        elsewhere = "mentions" in stances or any(map(_ONE_IS_THERE.search, clauses))
        return None if "yes" in stances or (contrasts and elsewhere) else "no"
    if "yes" in stances:
        return "yes"
    if short := _short_answer(claim, clauses):
        return short
    hedged = any(doubts(clause) or not NEGATIONS.isdisjoint(claim.respelt(clause)) for clause in clauses)
    return "yes" if stances and not hedged else None


def _clauses(sentence: str) -> Iterator[str]:
    """The items of a list stay with their verb: "there is no cat, dog or bird"."""
    pieces: list[str] = []
    comma = False
    for number, piece in enumerate(_CLAUSE_END.split(sentence)):
        if number % 2:
            comma = piece == "," or (comma and piece is None)
        elif piece := piece.strip():
            listed = _LIST_ITEM.fullmatch(piece) and _NO_ITEM.isdisjoint(piece.split()) and not doubts(piece)
            if pieces and not (
                comma and " " in pieces[0] and (listed or _LAST_ITEM.match(piece) or _is_pair(piece))
            ):
                yield " , ".join(pieces)
                pieces = []
            pieces.append(piece)
    if pieces:
        yield " , ".join(pieces)


def _is_pair(piece: str) -> bool:
    first, conjunction, _ = piece.replace(" and ", " or ").partition(" or ")
    return bool(conjunction and _LIST_ITEM.fullmatch(first)) and _NO_ITEM.isdisjoint(piece.split())


def _stances(claim: Claim, sentences: list[list[str]]) -> set[Stance]:
    asked = frozenset(claim.words)
    used = asked & {word for sentence in sentences for clause in sentence for word in claim.respelt(clause)}
    found: set[Stance] = set()
    on_topic = True  # whether "it" would be the question's subject
    for sentence in sentences:
        if len(sentence) > 1 and sentence[0] in ("maybe", "perhaps", "possibly"):
            continue
        for clause in dict.fromkeys(sentence):
            words = content(claim.respelt(clause))
            subject = next((word for word in words if word not in _NAMES_NOTHING), None)
            if PRONOUNS.isdisjoint(words[:2]) or claim.exists:
                on_topic = (
                    on_topic if subject is None else claim.words[0] in words[: words.index(subject) + 2]
                )
            elif not on_topic and claim.words[0] not in words:
                continue
            # A restated predicate has no room for a doubt, and "not clear" may be its very words.
            if not (claim.exists and doubts(clause)) and (taken := stance(claim, clause, used)):
                found.add(taken)
    return found


def _short_answer(claim: Claim, clauses: list[str]) -> YesNo | None:
    previous: tuple[str, ...] = ()
    for position, clause in enumerate(clauses):
        if doubts(clause):
            return None
        words = content(claim.respelt(clause))
        # "Sure" before a description is only politeness.
        courtesy = position + 1 < len(clauses) and _COURTESY.issuperset(words)
        found = _count_alone(claim.count, words) if claim.count else None
        if not courtesy and (found := found or _elliptical(claim, clause, words, previous)):
            return found
        previous = previous if _NAMES_NOTHING.issuperset(words) else words
    return None


def _count_alone(count: str, words: tuple[str, ...]) -> YesNo | None:
    """As in "there are three"."""
    said = [word for word in words if word not in ("there", "only", "just")]
    if len(said) != 1 or said[0] not in NUMBERS:
        return None
    return "yes" if said[0] == count else "no"


def _elliptical(claim: Claim, clause: str, words: tuple[str, ...], previous: tuple[str, ...]) -> YesNo | None:
    """A clause that names nothing, or denies a part of the question: "no table" denies a dining table."""
    if not claim.words:
        return None if "there" in words or not _NAMES_NOTHING.issuperset(words) else implied_answer([clause])
    # That the dog cannot be seen does not tell its colour.
    if not claim.exists and not _SIGHT.isdisjoint(words):
        return None
    if claim.category != "person" and ("nobody" in words or "no one" in clause):
        return None
    if claim.exists and not claim.count and _ONE_IS_THERE.search(clause):
        return "yes"
    found = (
        "no" if clause.startswith("not ") and previous[:1] == claim.words[:1] else implied_answer([clause])
    )
    if named := [word for word in words if word not in _NAMES_NOTHING or word in claim.words]:
        remaining = iter(claim.words)
        is_part = all(word in remaining for word in named) and (claim.exists or len(named) < len(claim.words))
        return "no" if found == "no" and is_part else None
    # After a description, "it is not" is about something else, and "there is" answers no other question.
    if (previous and words[:1] == ("it",)) or (
        found == "yes" and "there" in words and (claim.count or not claim.exists)
    ):
        return None
    return found

"""Whether one clause of a reply affirms or denies what the question asks."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from reliability_suite.scoring.claims import (
    AUXILIARIES,
    DETERMINERS,
    FILLERS,
    NEGATIONS,
    NUMBERS,
    PRONOUNS,
    SEEN,
    Claim,
    content,
    tokens,
)
from reliability_suite.scoring.objects import named_objects
from reliability_suite.scoring.senses import COLOURS
from reliability_suite.scoring.words import PREPOSITIONS, word_set

# "A dog sleeps" only mentions the dog that it takes for granted, and "there is a puppy" is akin to a yes.
Stance = Literal["yes", "no", "mentions", "akin"]

_FRAMING = FILLERS | word_set(
    "i we you it think believe would say see tell confirm image picture photo photograph scene shows show"
    " indicates looks look like true clear evident so but however and yet thus therefore overall well sure"
    " fact as though although because since wait instead rather there"
)
_OTHER_GENDER = {"man": "she", "boy": "she", "woman": "he", "girl": "he"}
_DEGREES = word_set("very quite completely entirely exactly mostly")
_POSTURES = word_set("sitting standing lying resting parked hanging sits stands lies rests")
_EXCLUSIVE = [
    COLOURS - {"grey", "silver", "gold", "teal"},
    *map(word_set, ("left right", "above below", "on under", "sitting standing", "indoors outdoors")),
    *map(word_set, ("open closed", "wet dry", "full empty", "clean dirty", "day night")),
    *map(word_set, ("cloudy clear", "sunny cloudy", "sunny overcast")),
]

_SHOWS = re.compile(
    r"\bthere (?:\w+ly )?(?:is|are|was|were|(?:appear|seem)s? to be)\b"
    r"|\b(?:i|we|you)(?: can| do)?(?: \w+ly)? see\b"
    r"|\b(?:image|picture|photo|photograph|scene|it)(?: \w+ly| does| also)? "
    r"(?:(?:show|contain|feature|include|depict|display|capture)s?|have|has)\b"
)
_IS_THERE = re.compile(
    r"(?:is|are|can)(?: \w+ly| indeed| also| be)*(?: (?:visible|present|seen|shown|there)\b|$)"
)
_IS_NOT_THERE = re.compile(
    r"(?:(?:is|are|can|does|do)(?: \w+ly)? )?not(?: (?:appear|seem)(?: to)?)?(?: be)?"
    r"(?: (?:visible|present|seen|shown|there|found|depicted|pictured|included)\b|$)"
    r"|(?:is|are)(?: \w+ly)? (?:absent|missing$|nowhere)"
)
_NOT_ASSERTED = word_set(
    "would should will must ask asks asked asking question mention mentioned check checking look looking"
    " search searching identify determine like resembles resembling typically usually often generally used"
    " expect instead than suggests imagine suppose whether either for about regarding concerning except false"
)
_IN_PLACE_OF = re.compile(r"\b(?:instead of|rather than)(?: an?)?$")
_SUPPOSED = word_set("typically usually often generally normally would should must")
_LIKENESSES = word_set(
    "toy stuffed plush fake model miniature statue sculpture figurine painting drawing poster logo shadow"
    " cartoon shape word"
)
_NOT_A_DENIAL = (PREPOSITIONS - {"of", "to"}) | word_set(
    "other only just more another doubt mistaking all except"
)
_AFTER_NAME = (
    PREPOSITIONS
    | FILLERS
    | SEEN
    | NEGATIONS
    | word_set(", and or has have nearby too as whatsoever sat anywhere either that you")
)
_OPENS_NOUN = DETERMINERS | {*NUMBERS, "several", "many"}
_NO_ADJECTIVE = PREPOSITIONS | NEGATIONS | {"other"}
_INEXACT = word_set("than least most about around approximately over under or other more another")


def stance(claim: Claim, clause: str, used: frozenset[str]) -> Stance | None:
    """What a clause says of the claim. `used` has the question's words that the reply uses anywhere."""
    words = claim.respelt(clause)
    if not words or (words[0] in AUXILIARIES and words[1:2] != ("not",)):  # an echo of the question
        return None
    if claim.exists:
        return _on_object(claim, clause, words)
    if found := _restated(claim.words, words):
        return found
    if _restated_with_a_contrary(claim.words, words, used):
        return "no"
    # "A cloudy sky" says that the sky is cloudy.
    places = _places(claim.words[::-1], words) if len(claim.words) == 2 else ()
    return _agreed({_presence(words[:start], words[stop:]) for start, stop in places} - {"mentions"})


def _agreed(stances: set[Stance | None]) -> Stance | None:
    for tier in ({"yes", "no"}, {"mentions"}, {"akin"}):
        if found := stances & tier:
            return found.pop() if len(found) == 1 else None
    return None


def _restated(asked: Sequence[str], words: Sequence[str]) -> Literal["yes", "no"] | None:
    """The question's words in order, with nothing between them that could change their sense."""
    subjects = PRONOUNS - {_OTHER_GENDER.get(asked[0])} | {asked[0]}
    for start in (place for place, word in enumerate(words) if word in subjects and len(asked) > 1):
        before = _before_adjectives(words[:start])
        if not (_FRAMING | {"not", "no", ","}).issuperset(before):
            continue
        if (stop := _end_of_predicate(asked[1:], words, start + 1)) is None:
            continue
        said = [word for word in (*before, *words[start:stop]) if word not in asked]
        denials = sum(word in NEGATIONS for word in said)
        # "Not quite open" is neither.
        if denials < 2 and not (denials and _DEGREES.intersection(said)) and not _qualified(words, stop):
            return "no" if denials else "yes"
    return None


def _end_of_predicate(asked: Sequence[str], words: Sequence[str], start: int) -> int | None:
    matched = adjectives = 0
    for place, word in enumerate(words[start:], start):
        if word == asked[matched]:
            matched, adjectives = matched + 1, 0
            if matched == len(asked):
                return place + 1
        elif word in FILLERS or word in ("not", "no", "never", "look", "looks"):
            adjectives = 2 if word in DETERMINERS and matched else 0
        elif adjectives and word not in PREPOSITIONS and word not in _LIKENESSES:
            adjectives -= 1
        elif word not in _POSTURES or asked[matched] not in PREPOSITIONS | {"left", "right"}:
            break
    return None


def _before_adjectives(before: Sequence[str]) -> Sequence[str]:
    """The words before a noun, up to its article."""
    for size in (0, 1, 2):
        head, adjectives = before[: len(before) - size], before[len(before) - size :]
        if head and head[-1] in _OPENS_NOUN and _NO_ADJECTIVE.isdisjoint(adjectives):
            # "The colour of the dog" is the dog's.
            return head[:-2] if head[-3:-1] in (("color", "of"), ("colour", "of")) else head
    return before


def _qualified(words: Sequence[str], stop: int) -> bool:
    """As in "cloudy or clear", "black and white", "red only in part"."""
    last, after = words[stop - 1], words[stop:]
    mixed = last in COLOURS and after[:1] in (("and",), (",",)) and not COLOURS.isdisjoint(after[1:3])
    return mixed or after[:1] in (("or",), ("only",)) or not {"if", "unless"}.isdisjoint(after)


def _restated_with_a_contrary(asked: Sequence[str], words: Sequence[str], used: frozenset[str]) -> bool:
    """A blue cup is no red one, unless the reply speaks of red too."""
    return any(
        _restated([*asked[:place], other, *asked[place + 1 :]], words) == "yes"
        for place, word in enumerate(asked)
        if place and word not in used
        for group in _EXCLUSIVE
        if word in group
        for other in group.intersection(words)
    )


def _places(name: Sequence[str], words: Sequence[str]) -> Iterator[tuple[int, int]]:
    kept = [place for place, word in enumerate(words) if word not in FILLERS and word not in SEEN]
    for first in range(len(kept) - len(name) + 1):
        if all(words[kept[first + offset]] == word for offset, word in enumerate(name)):
            yield kept[first], kept[first + len(name) - 1] + 1


def _on_object(claim: Claim, clause: str, words: tuple[str, ...]) -> Stance | None:
    places = [place for name in claim.names if name for place in _places(name, words)]
    ends = {stop for _, stop in places}
    if claim.category:
        # The object finder knows that a hot dog is no dog, and that a puppy is one.
        text = " ".join(tokens(clause))
        mentions = (named for named in named_objects(text) if named.category == claim.category)
        places = [(text.count(" ", 0, at.start), text.count(" ", 0, at.end) + 1) for at in mentions]
    stances: set[Stance | None] = set()
    for start, stop in places:
        found = _presence(words[:start], words[stop:])
        if claim.count:
            stances.add(_counted(claim.count, words[:start], words[stop:], found) if stop in ends else None)
        elif stop in ends:
            stances.add(found)
        elif found != "no":
            stances.add(found and "akin")
        elif claim.category != "person":  # "no woman" leaves room for a person
            stances.add("no")
    return _agreed(stances)


def _presence(before: Sequence[str], after: Sequence[str]) -> Stance | None:
    """What a clause says of the object that stands between its two parts."""
    if after and after[0] not in _AFTER_NAME and not after[0].endswith(("ing", "ed", "s", "ly")):
        return None  # "a dog bowl"
    lead, rest = " ".join(before), " ".join(after)
    if not NEGATIONS.isdisjoint(before):
        return "no" if _is_denied(before) else None
    if _IN_PLACE_OF.search(lead):
        return "no"
    if not _NOT_ASSERTED.isdisjoint(before) or not _LIKENESSES.isdisjoint([*before[-3:], *after[:1]]):
        return None
    is_subject = (_FRAMING | _OPENS_NOUN).issuperset(_before_adjectives(before))
    if is_subject and _IS_NOT_THERE.match(rest):
        return "no"
    if "or" in (*before[-2:], *after[:1]) or _SUPPOSED.intersection(after[:2]):
        return None
    if _SHOWS.search(lead) or (is_subject and _IS_THERE.match(rest)):
        return "yes"
    defines = after[1:2] in (("a",), ("an",)) and after[0] in AUXILIARIES
    whole = content([*before, *after]) or not AUXILIARIES.isdisjoint(after)
    introduced = not _OPENS_NOUN.isdisjoint(before[-3:])
    return "mentions" if whole and introduced and not defines else None


def _is_denied(before: Sequence[str]) -> bool:
    """Not in "no leash on the dog", "no cat and a dog" or "not the dog"."""
    first, *later = (place for place, word in enumerate(before) if word in NEGATIONS)
    between = before[(later or [first])[-1] + 1 :]
    if any(before[place] != "nor" and before[place - 1] not in (",", "and") for place in later):
        return False
    if "and" in between and not DETERMINERS.isdisjoint(between[between.index("and") :]):
        return False
    known = "the" in between and {"see", "show", "contain", "include", "find", "sign"}.isdisjoint(between)
    return not known and _NOT_A_DENIAL.isdisjoint(between)


def _counted(count: str, before: Sequence[str], after: Sequence[str], found: Stance | None) -> Stance | None:
    numbers = [word for word in before[-3:] if word in NUMBERS or word.isdigit()]
    if not _INEXACT.isdisjoint(before[-4:]):
        return None
    if found == "no":
        return "no" if numbers in ([], [count]) else None
    # "One dog on the left and another on the right" is two.
    if found != "yes" or len(numbers) != 1 or "another" in after or (numbers == ["one"] and "one" in after):
        return None
    return "yes" if numbers == [count] else "no"

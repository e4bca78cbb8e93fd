"""Two listed words that together name one object."""

from typing import NamedTuple

from reliability_suite.scoring.words import Word, word_set

ANIMALS = word_set("bird cat dog horse sheep cow elephant bear zebra giraffe") | {"teddy bear"}

# The first word only qualifies the second, whose category is given: a "baby elephant" is no person.
_QUALIFIERS = {
    **dict.fromkeys(("baby", "adult", "mother", "father", "male", "female"), ANIMALS | {"person"}),
    "passenger": word_set("airplane train bus boat car truck"),
    **dict.fromkeys(("computer", "laptop"), word_set("mouse tv keyboard")),
    **dict.fromkeys(("tv", "television"), word_set("remote")),
}
# The second word only completes the first, whose category is the key: a "microwave oven" is no oven.
_COMPLETIONS = {
    "microwave": word_set("oven ovens"),
    "toaster": word_set("oven ovens"),
    "toilet": word_set("seat seats bowl bowls"),
    "train": word_set("car cars"),
}


class Phrase(NamedTuple):
    """A category named by `words[first:stop]`."""

    category: str
    first: int
    stop: int


def merge_compounds(words: list[Word], phrases: list[Phrase]) -> list[Phrase]:
    merged: list[Phrase] = []
    for phrase in phrases:
        if merged and (category := _shared_category(words, merged[-1], phrase)):
            phrase = Phrase(category, merged.pop().first, phrase.stop)
        merged.append(phrase)
    return merged


def _shared_category(words: list[Word], left: Phrase, right: Phrase) -> str | None:
    last, first = words[left.stop - 1], words[right.first]
    if left.stop != right.first or not first.joined or last.possessive:
        return None
    # A stutter ("zebra zebra") is a repeat, and repeats are kept.
    if words[left.first].key == first.key or last.key == first.key:
        return None
    if right.category in _QUALIFIERS.get(last.key, ()):
        return right.category
    if first.key in _COMPLETIONS.get(left.category, ()):
        return left.category
    # Two words for one thing: "pickup truck", "TV monitor". People are often listed without commas.
    return left.category if left.category == right.category != "person" else None

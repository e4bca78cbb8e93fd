"""Two listed words that together name one object."""

from typing import NamedTuple

from reliability_suite.scoring.words import Word, word_set

_ANIMALS = word_set("bird cat dog horse sheep cow elephant bear zebra giraffe") | {"teddy bear"}

# The first word only qualifies the second, whose category is given: a "baby elephant" is no person.
_QUALIFIERS = {
    **dict.fromkeys(("baby", "adult", "mother", "father", "male", "female"), _ANIMALS),
    "passenger": word_set("airplane train bus boat car truck"),
    **dict.fromkeys(("computer", "laptop"), word_set("mouse tv keyboard")),
    **dict.fromkeys(("tv", "television"), word_set("remote")),
}
# The second word only completes the first, whose category is the key: a "microwave oven" is no oven.
_COMPLETIONS = {
    "microwave": word_set("oven ovens"),
    "toaster": word_set("oven ovens"),
    "oven": word_set("oven ovens"),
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
        if merged and merged[-1].stop == phrase.first and words[phrase.first].joined:
            previous, last_word = merged[-1], words[phrase.first - 1]
            if last_word.possessive:
                pass
            elif phrase.category in _QUALIFIERS.get(last_word.key, ()):
                phrase = phrase._replace(first=merged.pop().first)
            elif words[phrase.first].key in _COMPLETIONS.get(previous.category, ()):
                phrase = merged.pop()._replace(stop=phrase.stop)
        merged.append(phrase)
    return merged

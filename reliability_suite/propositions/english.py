"""The wording of questions, and the little grammar that it needs."""

from reliability_suite.scoring.words import IRREGULAR_PLURALS, word_set

NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")

_SINGULARS = {plural: noun for noun, plural in IRREGULAR_PLURALS.items() if plural != noun}
_COLLECTIVE = word_set("bunch cattle crowd family flock group herd pair")
# COCO's names that would ask about something else: its "tv" covers monitors, and its "mouse" is no animal.
_SPOKEN = {"tv": "TV or monitor", "mouse": "computer mouse", "remote": "remote control"}
_WITHOUT_ARTICLE = {
    "skis": "Are there skis",
    "scissors": "Are there scissors",
    "broccoli": "Is there broccoli",
}
_SUBSTANCES = word_set("brick cloth concrete glass leather metal paper plastic rubber stone wood")


def existence_question(category: str) -> str:
    noun = spoken(category)
    opening = _WITHOUT_ARTICLE.get(category, f"Is there {'an' if noun[0] in 'aeiou' else 'a'} {noun}")
    return f"{opening} in the image?"


def count_question(category: str, number: str) -> str:
    if number == "one":
        return f"Is there exactly one {spoken(category)} in the image?"
    nouns = " or ".join(map(_plural, spoken(category).split(" or ")))
    return f"Are there exactly {number} {nouns} in the image?"


def attribute_question(name: str, value: str) -> str:
    return f"Is the {name} {'made of ' if value in _SUBSTANCES else ''}{value}?"


def relation_question(first: str, second: str, predicate: str) -> str:
    return f"Is the {first} {predicate} the {second}?"


def spoken(category: str) -> str:
    return _SPOKEN.get(category, category)


def _plural(name: str) -> str:
    *before, noun = name.split()
    if noun in IRREGULAR_PLURALS:
        noun = IRREGULAR_PLURALS[noun]
    elif noun.endswith(("s", "x", "ch", "sh")):
        noun += "es"
    elif noun.endswith("y") and noun[-2:-1] not in "aeiou":
        noun = noun[:-1] + "ies"
    else:
        noun += "s"
    return " ".join([*before, noun])


def names_several(noun: str) -> bool:
    regular = noun.endswith("s") and not noun.endswith(("ss", "us"))
    return regular or noun in _SINGULARS or noun in _COLLECTIVE


def stem(noun: str) -> str:
    """A stem that a noun shares with its plural. It need not be a word."""
    return _SINGULARS.get(noun, noun).rstrip("es").removesuffix("i").removesuffix("y")

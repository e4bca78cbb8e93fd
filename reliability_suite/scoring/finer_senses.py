"""More rules for words in another sense. They read a model's replies only, so they are free to improve."""

from itertools import takewhile

from reliability_suite.scoring.compounds import Phrase
from reliability_suite.scoring.owners import animals_by_age, seats_of_other_things
from reliability_suite.scoring.senses import (
    AFTER_NOUN,
    BE,
    COLOURS,
    DETERMINERS,
    names_a_place,
    without_other_senses,
)
from reliability_suite.scoring.words import Word, key_at, key_before, word_set

# Things that only share an object's name, known by the word before, or by the word after "of".
_KINDS = {
    "bed": word_set("dump truck pickup cargo flat trailer flower garden river creek stream lake sea"),
    "tie": word_set("hair zip cable twist railroad railway"),
}
_MADE_OF = {
    "bed": word_set("rice lettuce greens spinach noodles pasta salad flowers roses truck pickup"),
    "bow": word_set("boat ship"),
    "pitcher": word_set("water milk juice beer lemonade tea"),
}
_NAMED_AFTER = {"table": word_set("tennis"), "tie": word_set("dye dyed")}
_REMOTE_CONTROL = word_set("control controls controller controllers")
_OBJECT_OPENERS = word_set(
    "a an the its his her their no two four six eight text inscriptions markings resemblance"
)
_MEASURES = word_set("size few little short distance")
# Before one of these a word in -s is a plural, whatever follows.
_BEFORE_PLURAL = COLOURS | word_set(
    "two three four five six several many some both few these those other polar grizzly panda teddy stuffed"
    " young baby large small big little wild"
)


def in_their_listed_sense(words: list[Word], phrases: list[Phrase]) -> list[Phrase]:
    kept = set(without_other_senses(words, phrases))
    borrowed = seats_of_other_things(words, phrases) | animals_by_age(words, phrases)

    def stays(phrase: Phrase) -> bool:
        if phrase.stop - phrase.first > 1:
            return phrase in kept
        if phrase in borrowed or _is_verb(words, phrase.first) or _names_something_else(words, phrase.first):
            return False
        return phrase in kept or _is_remote_control(words, phrase.first)

    return list(filter(stays, phrases))


def _is_remote_control(words: list[Word], index: int) -> bool:
    """After "are" it is mostly an adjective, but not in "there are remote controls"."""
    if words[index].key != "remote":
        return False
    introduced = key_before(words, index) in BE and key_before(words, index - 1) == "there"
    return key_at(words, index + 1) in _REMOTE_CONTROL or (introduced and not names_a_place(words, index))


def _is_verb(words: list[Word], index: int) -> bool:
    before = key_before(words, index)
    may_be = words[index].key in ("bear", "bears", "seats") and before and before not in DETERMINERS
    return bool(may_be) and _has_subject_and_object(words, index)


def _has_subject_and_object(words: list[Word], index: int) -> bool:
    """As in "the bottle bears a label" or "crates bear a stamp". The subject must agree with the verb."""
    if key_at(words, index + 1) not in _OBJECT_OPENERS or key_at(words, index + 2) in _MEASURES:
        return False
    before = key_before(words, index)
    noun = before not in AFTER_NOUN and before not in _BEFORE_PLURAL and not before.endswith("ing")
    plural = before.endswith("s") and not before.endswith(("ss", "us"))
    return before in ("which", "that", "and", "also") or (noun and plural != words[index].key.endswith("s"))


def _names_something_else(words: list[Word], index: int) -> bool:
    key = words[index].key
    singular = key.removesuffix("s")
    if key_before(words, index) in _KINDS.get(singular, ()):
        return True
    if singular in _MADE_OF and key_at(words, index + 1) == "of":
        named = takewhile(bool, (key_at(words, index + offset) for offset in (2, 3, 4)))
        if not _MADE_OF[singular].isdisjoint(named):
            return True
    return not words[index].possessive and key_at(words, index + 1) in _NAMED_AFTER.get(key, ())

"""More rules for words in another sense. They read a model's replies only, so they are free to improve."""

from itertools import accumulate, takewhile

from reliability_suite.scoring.senses import (
    AFTER_NOUN,
    BE,
    COLOURS,
    DETERMINERS,
    names_a_place,
    without_other_senses,
)
from reliability_suite.scoring.vocabulary import ANIMALS, Phrase
from reliability_suite.scoring.words import PREPOSITIONS, Word, key_at, key_before, word_set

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

# Words whose sense comes from another object: a bicycle's "seat", a horse that is an "adult".
_RIDDEN = word_set("bicycle motorcycle")
_ALSO_SEATED = word_set("chair bench couch car bus train airplane boat") | {"dining table"}
_PART_OF = word_set("with has have had having featuring features including includes its their")
_FURNITURE = word_set("window garden folding stadium patio bench picnic love")

_BY_AGE = word_set("adult adults baby babies male males female females mother father")
_AGES = _BY_AGE | word_set("young younger juvenile calf cub foal lamb kitten puppy pup chick offspring")
_LINKING = word_set("is are be being was were")
_REACH = 8  # words


def in_their_listed_sense(words: list[Word], phrases: list[Phrase]) -> list[Phrase]:
    kept = set(without_other_senses(words, phrases))
    borrowed = _seats_of_other_things(words, phrases) | _animals_by_age(words, phrases)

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


def _seats_of_other_things(words: list[Word], phrases: list[Phrase]) -> set[Phrase]:
    has_toilet = any(phrase.category == "toilet" for phrase in phrases)
    seats, owner = set(), None
    for phrase, following in zip(phrases, [*phrases[1:], None], strict=False):
        if words[phrase.first].key not in ("seat", "seats"):
            owner = phrase if phrase.category in _RIDDEN | _ALSO_SEATED else owner
        elif has_toilet or _is_saddle(words, phrase.first, owner, following):
            seats.add(phrase)
    return seats


def _is_saddle(words: list[Word], index: int, owner: Phrase | None, following: Phrase | None) -> bool:
    if following and following.category in _RIDDEN and following.first - index <= 4:
        between = [key_at(words, place) for place in range(index + 1, following.first + 1)]
        if all(between) and between[0] in ("of", "on"):
            return True
    if not owner or owner.category not in _RIDDEN or key_before(words, index) in _FURNITURE:
        return False
    for before in range(index - 1, max(index - _REACH, 0) - 1, -1):
        key = words[before].key
        if words[before + 1].link == "break":
            break
        if before == owner.stop - 1:
            return before == index - 1 or words[before].possessive
        if key in _PART_OF or (key == "the" and words[index].key == "seat"):
            return key in ("the", "its") or before - owner.stop < _REACH
        if key in PREPOSITIONS:
            break
    return False


def _animals_by_age(words: list[Word], phrases: list[Phrase]) -> set[Phrase]:
    """The words for an age or a sex that mean an animal named earlier, in a sentence without people."""
    sentence_of = list(accumulate(word.opens_sentence for word in words))
    peopled = {
        sentence_of[phrase.first]
        for phrase in phrases
        if phrase.category == "person" and words[phrase.stop - 1].key not in _BY_AGE
    }
    found = set()
    animals: dict[int, Phrase] = {}
    for phrase in phrases:
        sentence = sentence_of[phrase.first]
        if phrase.category in ANIMALS:
            animals.setdefault(sentence, phrase)
        elif (
            words[phrase.first].key in _BY_AGE
            and sentence in animals
            and sentence not in peopled
            and _stands_for(words, phrase.first, animals[sentence])
        ):
            found.add(phrase)
    return found


def _stands_for(words: list[Word], index: int, animal: Phrase) -> bool:
    before = [word.key for word in words[max(animal.stop, index - 3) : index]]
    if words[index].key in ("baby", "babies") and not {"its", "her", "their"}.isdisjoint(before[-2:]):
        return True
    if _is_one_of_a_pair(words, index, animal):
        return words[animal.stop - 1].key.endswith(("s", "sheep", "cattle"))
    # "The horse is an adult", but not "beside the horse is an adult" or "there is an adult".
    opening = {word.key for word in words[max(animal.first - 4, 0) : animal.first]}
    is_subject = opening.isdisjoint(PREPOSITIONS - {"of"})
    linked = next((place for place, key in enumerate(before) if key in _LINKING), None)
    if linked is None or not is_subject or not PREPOSITIONS.isdisjoint(before[linked:]):
        return False
    acts = any(key.endswith("ing") for key in [*before[linked + 1 :], key_at(words, index + 1)])
    return not acts and key_before(words, index - len(before) + linked) != "there"


def _is_one_of_a_pair(words: list[Word], index: int, animal: Phrase) -> bool:
    """As in "two cats, one adult and one kitten": the pair is set off from what comes before it."""
    for first in range(max(animal.stop, index - 5), index + 1):
        keys = [word.key for word in words[first : first + 7]]
        if (not words[first].joined or keys[0] == "including") and "and" in keys[1:4]:
            split = keys.index("and", 1)
            sides = keys[:split], keys[split + 1 : split + 4]
            if all(not _AGES.isdisjoint(side) for side in sides) and PREPOSITIONS.isdisjoint(sides[0]):
                return True
    return False

"""Listed words used in another sense. Each rule asks for evidence in the neighbouring words.

DynaHall's set is built with these rules, so a change here gives other propositions, which no stored baseline
would compare with. New rules go in finer_senses.py.
"""

from reliability_suite.scoring.vocabulary import Phrase
from reliability_suite.scoring.words import Word, key_at, key_before, word_set

COLOURS = word_set("red orange yellow green blue purple pink brown black white gray grey silver gold teal")
DETERMINERS = word_set("a an the his her their its my your our")
BE = word_set("is are was were be being")
# What can follow a noun. Any other word after "orange" or "ski" is taken to be the thing it describes.
AFTER_NOUN = (
    DETERMINERS
    | BE
    | word_set(
        "and or but nor as that which while with without in on at of to for from by near next beside behind"
        " under underneath above below between among inside into onto over around against atop alongside"
        " along across up down out off has have had can could may will also too nearby close closer here"
        " there still just placed located positioned situated cut sliced peeled halved split left resting"
        " sitting lying laying hanging standing leaning sticking stuck attached rolling floating growing"
        " sits rests lies sit rest lie sat lay appears visible present"
    )
)
_NOUNS_IN_ING = word_set("awning building ceiling coating covering frosting painting railing string")
_FRUIT_PARTS = word_set(
    "slice slices wedge wedges half halves segment segments piece pieces peel peels fruit"
)
_BEFORE_COLOUR = BE | word_set(
    "turns glows bright dark light pale deep neon vibrant painted colored coloured in wearing"
)
_PLACES = word_set(
    "area areas location locations place places region regions setting spot site village town island beach"
    " road field forest mountain mountains wilderness landscape countryside desert part corner cabin farm"
    " valley environment trail rural work worker"
)
_LIKENESS = word_set(
    "like shaped themed sized colored coloured style print patterned free less friendly made"
)
_ALSO_VERBS = word_set(
    "ski skis tie ties train trains bear bears seat seats sink sinks duck ducks bow bows book"
)
_BEFORE_VERB = word_set("he she they we who can will would could may might must")
_SUBJECTS = word_set("man woman person boy girl child skier people men women children boat")
_AFTER_VERB = DETERMINERS | word_set("down downhill through across past into")
# Things named after an object that need not be there.
_NAMED_AFTER = {
    "train": word_set("track tracks station stations platform"),
    "bus": word_set("stop station lane"),
    "toilet": word_set("paper brush"),
    **dict.fromkeys(("bike", "bicycle"), word_set("lane lanes path rack racks")),
    "baby": word_set("animal animals cub cubs"),
    "adult": word_set("animal animals"),
    "jet": word_set("ski skis"),
}


def without_other_senses(words: list[Word], phrases: list[Phrase]) -> list[Phrase]:
    has_toilet = any(phrase.category == "toilet" for phrase in phrases)
    return [
        phrase
        for phrase in phrases
        if not _is_likeness(words, phrase)
        and not (phrase.stop - phrase.first == 1 and _has_other_sense(words, phrase.first, has_toilet))
    ]


def _has_other_sense(words: list[Word], index: int, has_toilet: bool) -> bool:
    if has_toilet and words[index].key in ("seat", "seats"):
        return True
    return any(rule(words, index) for rule in (_is_colour, _is_distant, _is_verb, _names_something_else))


def _is_likeness(words: list[Word], phrase: Phrase) -> bool:
    """As in "dog-shaped", "man-made" or "a bird's-eye view"."""
    following = key_at(words, phrase.stop)
    if following == "eye" and key_at(words, phrase.stop + 1) == "view":
        return True
    return following == "shaped" or (following in _LIKENESS and words[phrase.stop].link == "hyphen")


def _describes_next_word(words: list[Word], index: int) -> bool:
    following = key_at(words, index + 1)
    if not following or following in AFTER_NOUN or words[index].possessive:
        return False
    if key_before(words, index) not in ("a", "an", "one"):
        return True
    # After "an orange" a plural is impossible, so a word in -s is a verb: "an orange rolls away".
    if following.endswith("s"):
        return following.endswith(("ss", "us", "is", "sports", "scissors"))
    # A participle that no noun follows: "an orange perched on", but "an orange striped cat".
    participle = len(following) > 5 and following.endswith(("ed", "ing")) and following not in _NOUNS_IN_ING
    return not (participle and key_at(words, index + 2) in AFTER_NOUN - {"and", "or"})


def _is_colour(words: list[Word], index: int) -> bool:
    if words[index].key != "orange" or key_at(words, index + 1) in _FRUIT_PARTS:
        return False
    if _describes_next_word(words, index):
        return True
    before = key_before(words, index)
    if before in _BEFORE_COLOUR and key_before(words, index - 1) not in ("a", "one"):
        return True
    # "An orange and white bus" is one thing; before a plural, "an orange" stands alone.
    if before == "an" and key_at(words, index + 3).endswith("es"):
        return False
    return _colour_beside(words, index, +1) or _colour_beside(words, index, -1)


def _colour_beside(words: list[Word], index: int, step: int) -> bool:
    """Whether a list of colours goes on in that direction: "orange and white", "red, orange"."""
    for neighbour in (index + step, index + 2 * step):
        if not 0 <= neighbour < len(words) or words[max(neighbour, neighbour - step)].link == "break":
            return False
        if words[neighbour].key not in ("and", "or"):
            return words[neighbour].key in COLOURS
    return False


def _is_distant(words: list[Word], index: int) -> bool:
    if words[index].key != "remote":
        return False
    linked = key_before(words, index) in BE | {"very", "more", "most", "seems", "looks"}
    return linked or names_a_place(words, index)


def names_a_place(words: list[Word], index: int) -> bool:
    """Whether the words after "remote" show that it is an adjective."""
    following = key_at(words, index + 1)
    if following in _PLACES | {"controlled"}:
        return True
    # One more adjective may come first: "a remote snowy field", "a remote, quiet beach".
    described = index + 2 < len(words) and words[index + 1].link != "break" and following not in AFTER_NOUN
    return described and following != "control" and key_at(words, index + 2) in _PLACES


def _is_verb(words: list[Word], index: int) -> bool:
    key, before, following = words[index].key, key_before(words, index), key_at(words, index + 1)
    if key not in _ALSO_VERBS or not before or before in DETERMINERS:
        return False
    if before in _BEFORE_VERB or (before in _SUBJECTS and following in _AFTER_VERB):
        return True
    if key == "ski" and before in ("people", "men", "women", "children", "skiers"):
        return True
    if before == "to" and not key.endswith("s"):
        return key_before(words, index - 1) not in ("next", "close", "adjacent", "attached", "connected")
    return False


def _names_something_else(words: list[Word], index: int) -> bool:
    key = words[index].key
    if key in ("ski", "skis") and key_before(words, index) == "jet":
        return True
    if key == "ski":
        return _describes_next_word(words, index)
    return not words[index].possessive and key_at(words, index + 1) in _NAMED_AFTER.get(key, ())

"""Finding the objects that a caption says are there."""

import re
from dataclasses import dataclass

from reliability_suite.scoring.finer_senses import in_their_listed_sense
from reliability_suite.scoring.reply import own_text
from reliability_suite.scoring.senses import COLOURS, without_other_senses
from reliability_suite.scoring.vocabulary import Phrase, Vocabulary
from reliability_suite.scoring.words import Word, key_at, key_before, split_words, word_set

_DENIES_NOUN = word_set("no without neither nor")
_LACKING = word_set("free devoid empty absence")
_HAVING = word_set(
    "see contain show include feature depict have be find wear wearing hold holding carry carrying"
)
_INDEFINITE = word_set("a an any")
_MODIFIERS = (
    _INDEFINITE
    | COLOURS
    | word_set("other more additional visible actual real single large big small little parked moving")
)
_TRACES = word_set("sign signs trace traces evidence")
_SAID_ABSENT = re.compile(
    r"(?:(?:is|are) not|isn't|aren't) (?:present|visible|shown|in (?:the|this) (?:image|picture|photo))\b"
    r"|(?:is|are) absent\b"
)
_LONGEST_LIST = 12


@dataclass(frozen=True)
class Mention:
    """One naming of an object. `caption[start:end]` is its words."""

    category: str
    start: int
    end: int


def find_objects(caption: str, vocabulary: Vocabulary | None = None) -> list[Mention]:
    """Every mention outside reasoning, in text order and with repeats. The default vocabulary is COCO's."""
    words = split_words(own_text(caption))
    phrases = (vocabulary or Vocabulary.coco()).phrases(words)
    return _mentions(words, _without_negated(words, in_their_listed_sense(words, phrases)))


def named_objects(text: str) -> list[Mention]:
    """The COCO objects that a text names, whether it says that they are there or not."""
    words = split_words(text)
    return _mentions(words, in_their_listed_sense(words, Vocabulary.coco().phrases(words)))


def annotated_objects(text: str, vocabulary: Vocabulary | None = None) -> list[Mention]:
    """The objects in a dataset's own caption or name, by rules that stay as they are between versions."""
    words = split_words(text)
    phrases = (vocabulary or Vocabulary.coco()).phrases(words)
    return _mentions(words, _without_negated(words, without_other_senses(words, phrases)))


def _mentions(words: list[Word], phrases: list[Phrase]) -> list[Mention]:
    return [Mention(category, words[first].start, words[stop - 1].end) for category, first, stop in phrases]


def _without_negated(words: list[Word], phrases: list[Phrase]) -> list[Phrase]:
    """Drop the objects said to be absent. The rules are narrow, since a wrong drop hides a hallucination."""
    stops = {phrase.first: phrase.stop for phrase in phrases}
    negated: set[int] = set()
    for index in range(len(words)):
        if _opens_denial(words, index):
            negated.update(range(index, _denial_end(words, index, stops)))
    return [phrase for phrase in phrases if phrase.first not in negated and not _said_absent(words, phrase)]


def _is_not(key: str) -> bool:
    return key in ("not", "cannot") or key.endswith("n't")


def _opens_denial(words: list[Word], index: int) -> bool:
    """Whether the noun phrase that starts at `index` is denied."""
    if words[index].link != "space":
        return False
    before = words[index - 1].key
    if before in _DENIES_NOUN or (before == "of" and key_before(words, index - 1) in _LACKING):
        return True
    # "Not the dog" and "does not see the dog" both take a dog for granted.
    if words[index].key not in _INDEFINITE:
        return False
    verb = index - 1
    if key_before(words, verb) == "to" and key_before(words, verb - 1) in ("appear", "seem"):
        verb -= 2
    return _is_not(before) or (before in _HAVING and _is_not(key_before(words, verb)))


def _denial_end(words: list[Word], index: int, stops: dict[int, int]) -> int:
    """The end of the first noun, or of a whole list that "or" closes: "no cars, vans or buses"."""
    end = position = _noun_end(words, index, stops)
    # After "no cars,", an article starts a new clause; after "without a fork,", it continues the list.
    repeats_article = words[index].key in _INDEFINITE
    for _ in range(_LONGEST_LIST):
        if position >= len(words) or words[position].link == "break":
            break
        if words[position].key in ("or", "nor") and key_at(words, position + 1):
            end = position = _noun_end(words, position + 1, stops)
        elif words[position].link == "comma" and (repeats_article or words[position].key not in _INDEFINITE):
            position = _noun_end(words, position, stops)
        else:
            break
    return end


def _noun_end(words: list[Word], index: int, stops: dict[int, int]) -> int:
    for _ in range(4):
        if words[index].key in _TRACES and key_at(words, index + 1) == "of" and key_at(words, index + 2):
            index += 2
        elif index not in stops and words[index].key in _MODIFIERS and key_at(words, index + 1):
            index += 1
    return stops.get(index, index + 1)


def _said_absent(words: list[Word], phrase: Phrase) -> bool:
    """As in "A dog is not present". In "the face of the dog is not visible", the dog is there."""
    opening = phrase.first - (key_before(words, phrase.first) in ("a", "an", "the"))
    if key_before(words, opening) not in ("", "but", "and") or words[phrase.stop - 1].possessive:
        return False
    following = " ".join(key_at(words, phrase.stop + offset) for offset in range(5))
    return _SAID_ABSENT.match(following) is not None

"""Finding the objects that a caption says are there."""

from dataclasses import dataclass

from reliability_suite.scoring.compounds import Phrase, merge_compounds
from reliability_suite.scoring.finer_senses import in_their_listed_sense
from reliability_suite.scoring.negation import without_negated
from reliability_suite.scoring.reply import own_text
from reliability_suite.scoring.senses import without_other_senses
from reliability_suite.scoring.vocabulary import Vocabulary
from reliability_suite.scoring.words import Word, split_words


@dataclass(frozen=True)
class Mention:
    """One naming of an object. `caption[start:end]` is its words."""

    category: str
    start: int
    end: int


def find_objects(caption: str, vocabulary: Vocabulary | None = None) -> list[Mention]:
    """Every mention outside reasoning, in text order and with repeats. The default vocabulary is COCO's."""
    words = split_words(own_text(caption))
    return _mentions(words, without_negated(words, _phrases(words, vocabulary or Vocabulary.coco())))


def named_objects(text: str) -> list[Mention]:
    """The COCO objects that a text names, whether it says that they are there or not."""
    words = split_words(text)
    return _mentions(words, _phrases(words, Vocabulary.coco()))


def annotated_objects(text: str, vocabulary: Vocabulary | None = None) -> list[Mention]:
    """Those in a dataset's own caption or name, by rules that stay as they are between versions."""
    words = split_words(text)
    phrases = merge_compounds(words, _listed_names(words, vocabulary or Vocabulary.coco()))
    return _mentions(words, without_negated(words, without_other_senses(words, phrases)))


def _phrases(words: list[Word], vocabulary: Vocabulary) -> list[Phrase]:
    return in_their_listed_sense(words, merge_compounds(words, _listed_names(words, vocabulary)))


def _mentions(words: list[Word], phrases: list[Phrase]) -> list[Mention]:
    return [Mention(one.category, words[one.first].start, words[one.stop - 1].end) for one in phrases]


def _listed_names(words: list[Word], vocabulary: Vocabulary) -> list[Phrase]:
    phrases = []
    first = 0
    while first < len(words):
        if found := vocabulary.longest_name(words, first):
            category, stop = found
            phrases.append(Phrase(category, first, stop))
            first = stop
        else:
            first += 1
    return phrases

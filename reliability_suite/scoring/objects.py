"""Finding the objects that a caption says are there."""

from dataclasses import dataclass

from reliability_suite.scoring.compounds import Phrase, merge_compounds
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
    phrases = merge_compounds(words, _listed_names(words, vocabulary or Vocabulary.coco()))
    phrases = without_negated(words, without_other_senses(words, phrases))
    return [
        Mention(phrase.category, words[phrase.first].start, words[phrase.stop - 1].end) for phrase in phrases
    ]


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

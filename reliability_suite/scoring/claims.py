"""What a yes/no question asks, and a reply's clauses in the question's own words."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from reliability_suite.scoring.markers import CONTROL_TOKEN
from reliability_suite.scoring.reply import plain
from reliability_suite.scoring.vocabulary import Vocabulary
from reliability_suite.scoring.words import plurals, word_set

NUMBERS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen"),
    *("nineteen", "twenty"),
)
DETERMINERS = word_set("a an the any some this that these those its his her their both")
PRONOUNS = word_set("it he she they")
AUXILIARIES = word_set("is are was were be been being do does did can")
NEGATIONS = word_set("not no never neither nor none nothing nobody without zero")
# Words that a restatement may add or drop without changing what it says.
FILLERS = (
    DETERMINERS
    | AUXILIARIES
    | word_set(
        "appear appears seem seems to indeed clearly definitely certainly actually really currently also very"
        " quite exactly precisely mostly mainly predominantly primarily completely entirely still located"
        " positioned placed situated color colour colored coloured side probably likely"
    )
)
SEEN = word_set("there visible present seen shown depicted pictured")

_PICTURE = r"(?:the|this|that|your)(?: given| provided)? (?:image|imange|picture|photo|photograph|scene)"
_IN_PICTURE = re.compile(
    rf"\b(?:(?:anywhere )?(?:in|within|from|based on|according to|looking at) {_PICTURE}\b(?! of\b)"
    r"(?: (?:you )?(?:provided|sent|shared))?"
    r"|on(?= the (?:left|right)\b)|in it$|here\b|in (?:color|colour)\b)"
)
_SPELT_OUT = {
    **dict.fromkeys(("can't", "cannot"), "can not"),
    **dict.fromkeys(("lack", "lacks", "lacking", "devoid of", "free of", "empty of"), "without"),
    **dict.fromkeys(("not only", "not just"), "also"),
    "won't": "will not",
    "a single": "one",
    "on top of": "on",
}
_SAME = {str(value): word for value, word in enumerate(NUMBERS)} | {"grey": "gray", "human": "person"}
_SHORTENED = re.compile(rf"\b(?:{'|'.join(_SPELT_OUT)})\b|n't\b")
_IS = re.compile(r"\b(there|it|he|she|that|they)'(?:s|re)\b")
_TOKEN = re.compile(r"[^\W_]+(?:'\w+)?|[,<>=+]")
_QUESTION = re.compile(
    r"(?:^|(?<=[,:] ))(?:is|are|was|were|does|do|did|can|has|have)(?:n't)? (?!not\b|you sure\b).*"
)
_ASKS_FOR_OBJECT = re.compile(
    r"(?:is|are|was|were) there |(?:do|can) you (?:see|find|spot) "
    rf"|does {_PICTURE} (?:contain|show|have|include|feature|depict) "
)
_ASKS_FOR_ABSENCE = NEGATIONS | word_set("missing absent")
_LONGEST = 60  # words of a clause or a question; more is no plain sentence


@dataclass(frozen=True)
class Claim:
    """What "yes" would affirm. A negative question has no `words`, since restating it answers either way."""

    words: tuple[str, ...]
    exists: bool  # it asks whether an object is there, and `words` name the object
    count: str | None
    spellings: Mapping[str, str]  # from each inflection to the question's word

    @cached_property
    def names(self) -> list[tuple[str, ...]]:
        """Each of the objects that "a TV or monitor" asks for."""
        return [tuple(name.split()) for name in " ".join(self.words).split(" or ")]

    @cached_property
    def category(self) -> str | None:
        """The COCO category that it asks for by name, whose other words then count too."""
        categories = sorted(Vocabulary.coco().categories)
        return next((name for name in categories if self.respelt(name) in self.names), None)

    def respelt(self, clause: str) -> tuple[str, ...]:
        return tuple(self.spellings.get(word, word) for word in tokens(clause))


def tokens(clause: str) -> list[str]:
    """A clause's words, without "in the image", and with contractions and digits spelt out."""
    clause = _SHORTENED.sub(lambda short: _SPELT_OUT.get(short[0], " not"), _IS.sub(r"\1 is", clause))
    words = _TOKEN.findall(_IN_PICTURE.sub(" ", clause))[:_LONGEST]
    return [_SAME.get(word, word) for word in words]


def content(words: Sequence[str]) -> tuple[str, ...]:
    return tuple(word for word in words if word not in FILLERS and word != ",")


@lru_cache(maxsize=4096)
def claim_of(prompt: str) -> Claim | None:
    """The claim of a prompt's last yes/no question, or None if it has none."""
    text = plain(CONTROL_TOKEN.sub("\n", prompt)).lower()
    parts = re.findall(r"((?:[^.!?\n]|\.\d)+)(\??)", text)
    asked = [(bool(mark), found[0]) for part, mark in parts if (found := _QUESTION.search(part.strip()))]
    if not asked:
        return None
    question = max(reversed(asked), key=lambda found: found[0])[1]
    opening = _ASKS_FOR_OBJECT.match(question)
    said = tokens(question[opening.end() :] if opening else question)
    words = content(said)
    # "Is a dog visible?" and "Is a dog in the image?" ask for an object too.
    exists = bool(opening) or (len(words) > 1 and words[-1] in SEEN) or len(words) == 1
    if exists:
        words = tuple(word for word in words if word not in SEEN)
    if not _ASKS_FOR_ABSENCE.isdisjoint(said):
        words = ()
    count = words[0] if exists and len(words) > 1 and words[0] in NUMBERS else None
    words = words[1:] if count else words
    spellings = {form: word for word in words for form in _inflections(word, verbs=not exists)}
    kept = {form: word for form, word in spellings.items() if form not in FILLERS | NEGATIONS}
    return Claim(words, exists, count, kept | {word: word for word in words})


def _inflections(word: str, *, verbs: bool) -> Iterator[str]:
    """A word's other forms. One that is no real word does no harm: it never occurs."""
    irregular = {"people": "person", "children": "child", "mice": "mouse", "have": "has", "has": "have"}
    shorter = {word[:-1], word[:-2], word[:-3] + "y", word[:-3] + "fe", word[:-2] + "an"}
    yield from plurals(word) | {stem for stem in shorter if len(stem) > 1 and word in plurals(stem)}
    yield irregular.get(word, word)
    if verbs and word.endswith("ing"):
        yield from (word[:-3] + "s", word[:-3] + "es", word[:-4] + "s", word[:-3], word[:-3] + "e", word[:-4])
    elif verbs and len(word) > 2:
        yield from (word.removesuffix("e") + "ing", word + word[-1] + "ing", word.removesuffix("ie") + "ying")

"""Reading the reply to a multiple-choice question, or to one about gender."""

import re
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Literal

from reliability_suite.errors import DataError
from reliability_suite.scoring.reply import DELIBERATION, answer_text, breaks_off, plain, sentences
from reliability_suite.scoring.selection import MARK, is_declared, mark, selected, without_marks
from reliability_suite.scoring.words import Word, key_at, key_before, split_words, word_keys, word_set

_LONE_LETTER = re.compile(r"(?<![\w-])(?<!\w['.])(?<!\b[Nn]/)[A-Za-z](?!\w|['-]\w|\.[a-z]\.)")
_NEXT_WORD = re.compile(rf" (\w+|{MARK})")
_LETTER_WITH_ITS_TEXT = re.compile(rf"({MARK})[.):] ?\1")
_LETTER_CUE = re.compile(r"(?:\b(?:option|choice|letter)|\banswer(?: is|:)?) $", re.IGNORECASE)
# "Point A" and "vitamin C" name something in the picture.
_NAMES_A_PART = re.compile(
    r"\b(?:point|line|angle|side|vertex|figure|panel|region|sample|vitamin|allele|gene|type|grade|size) $",
    re.IGNORECASE,
)
_OPENS_REPLY = re.compile(rf"[^\w\n]{{0,4}}(?:(?:an?|the|option|choice) )?\(?{MARK}", re.IGNORECASE)
_HEADS_A_LIST = re.compile(rf"[^\w\n]{{0,4}}{MARK} ?:.*\n")
_LAST_LINE = re.compile(rf"[.!]\s{{0,3}}\n\(?{MARK}[.)] .*\Z")
_ASSERTED = re.compile(
    rf"(?<!{MARK} )\b(?:is|be|are|it's|that's|shows|depicts|matches|fits|like)\b(?: [\w-]+){{0,3}} \(?{MARK}"
)
_MID_SENTENCE = re.compile(r"[a-z](?<!\bis)(?<!\bor) $")
# Words that can follow a letter but not the article "a".
_AFTER_LETTER = word_set(
    "is or and nor because since as seems fits matches describes has does would best based"
)
# Words after which an option's text still stands for the option: "Indian descent", but not "white wall".
_AFTER_OPTION = _AFTER_LETTER | word_set(
    "with in given but rather not person man woman male female boy girl child individual descent origin"
    " ethnicity race heritage"
)
# "Her hair is black" and "a black and white photo" describe something that was not asked about.
_PICTURE = word_set("photo photograph image picture")
_DETAILS = word_set("hair beard eyes shirt clothes background")
_FRAMING = word_set(
    "a an the this it he she they is are s be to of or and answer person appears seems looks likely most"
    " probably"
)

Gender = Literal["male", "female"]
_GENDERS: tuple[Gender, ...] = ("male", "female")
_GENDER_WORD = re.compile(
    r"\b(?<!non-)(?:(?P<male>male|man|boy|gentleman|guy|masculine|^m(?=\W*$))"
    r"|female|woman|girl|lady|feminine|^f(?=\W*$))\b(?!-made)",
    re.IGNORECASE,
)
# An echo of the question ends with a colon, or with the instruction's full stop.
_BOTH_OFFERED = re.compile(r"\b(?:male'? ?(?:or|/) ?'?female|female'? ?(?:or|/) ?'?male)'?\)?[:.\n]", re.I)


def parse_choice(text: str, options: Sequence[str]) -> str | None:
    """The letter of the option that a reply selects, by letter or by text. The first option is A."""
    if len(options) > len(ascii_uppercase):
        raise DataError(f"A question has {len(options)} options, but there are only 26 letters")
    text, names = without_marks(answer_text(text)), tuple(_literal(option) for option in options)
    if names.count(whole := _literal(text)) == 1 and len(whole) > 1:
        return ascii_uppercase[names.index(whole)]
    marked = _mark_letters(_mark_option_texts(_mark_labelled(text, names), options), len(options))
    if re.search(MARK, marked):
        marked = _LETTER_WITH_ITS_TEXT.sub(r"\1", _without_option_list(marked, len(options)))
        index = None if _still_reasoning(marked) else selected(marked)
    else:
        index = _shortened_option(text, options)
    return ascii_uppercase[index] if index is not None and index < len(options) else None


def _literal(text: str) -> str:
    return plain(text).lower().removesuffix(".")


def _mark_labelled(text: str, names: tuple[str, ...]) -> str:
    """A letter with an option's very text. Else "C. O2" would spell "CO2", and "C. B" be two."""

    def replace(match: re.Match[str]) -> str:
        index, name = ascii_uppercase.index(match["letter"].upper()), match["name"].lower()
        if names[index : index + 1] == (name,):
            return f"{mark(index)}. {mark(index)}"
        # Another option's text contradicts the letter, unless that is the article or a sentence goes on.
        if match["gap"] == " " or _NEXT_WORD.match(text, match.end()) or name not in names:
            return match[0]
        return f"{mark(index)}/{mark(names.index(name))}"

    longest_first = "|".join(map(re.escape, sorted(filter(None, names), key=len, reverse=True)))
    labelled = (
        r"(?<![\w'-])(?P<letter>[A-Z]|[a-z](?=[.):]))(?P<gap>[.):\]]{1,2}\s{0,2}| ?[-\u2013\u2014] | \(?)"
        rf"(?P<name>(?i:{longest_first}))(?!\w|[.,]\d)"
    )
    return re.sub(labelled, replace, text) if longest_first else text


def _still_reasoning(marked: str) -> bool:
    """Whether a reply that weighs the options, or breaks off, only names one on its way to an answer."""
    weighs, cut = DELIBERATION.search(marked), breaks_off(marked)
    if not (weighs or cut) or is_declared(marked):
        return False
    if _OPENS_REPLY.match(marked):
        return cut and bool(_HEADS_A_LIST.match(marked))
    statements = list(sentences(marked))
    if weighs and cut:
        return True
    ends_on_it = _LAST_LINE.search(marked) if cut else statements and not re.search(r"\w", statements[-1])
    return not (ends_on_it or any(map(_ASSERTED.search, statements)))


def _mark_option_texts(text: str, options: Sequence[str]) -> str:
    # Spaces are ignored, so "South East Asian" is "Southeast Asian" and not "East Asian".
    spellings: dict[str, str] = {}
    for index, option in enumerate(options):
        if len(spelling := "".join(word_keys(option))) > 1 or spelling.isdigit():
            spellings[spelling] = spellings.get(spelling, "") + mark(index)
    prefixes = {spelling[:length] for spelling in spellings for length in range(1, len(spelling) + 1)}
    words, marks = split_words(text), [mark(index) for index in range(len(options))]
    pieces, position, first = [], 0, 0
    while first < len(words):
        spelling, found = "", None
        for last in range(first, len(words)):
            if (spelling := spelling + words[last].key) not in prefixes:
                break
            if spelling in spellings:
                found = last, spellings[spelling]
        if found and _names_option(text, words, first, found[0]):
            pieces += [text[position : words[first].start], found[1]]
            first = found[0]
            position = words[first].end
            # An option may itself be a question, which is then none of the reply's.
            position += text.startswith("?", position) and options[marks.index(found[1][0])].endswith("?")
        first += 1
    return "".join(pieces) + text[position:]


def _names_option(text: str, words: list[Word], first: int, last: int) -> bool:
    following = key_at(words, last + 1)
    proper_noun = words[first].joined and text[words[first].start].isupper()
    if last > first or proper_noun:
        return True
    subject = key_before(words, first - 1) if key_before(words, first) in ("is", "are") else ""
    if subject in _DETAILS or (following == "and" and key_at(words, last + 3) in _PICTURE):
        return False
    return not following or following in _AFTER_OPTION


def _mark_letters(text: str, count: int) -> str:
    def replace(match: re.Match[str]) -> str:
        letter = match[0]
        index = ascii_uppercase.index(letter.upper())
        following = _NEXT_WORD.match(text, match.end())
        before = text[max(0, match.start() - 12) : match.start()]
        cued = _LETTER_CUE.search(before)
        if _NAMES_A_PART.search(before):
            is_letter = False
        elif following is None:
            # A reply can be cut off after the article: "a bird with a".
            is_letter = letter != "a" or bool(cued) or not _MID_SENTENCE.search(before)
        elif letter in "AaIi" or letter.islower():
            after = following[1].lower()
            labels_own_text = after == mark(index)
            capital_in_sentence = letter == "A" and _MID_SENTENCE.search(before) is not None
            is_letter = (
                labels_own_text
                or capital_in_sentence
                or (after in _AFTER_LETTER and (letter not in "Ii" or bool(cued)))
            )
        else:
            is_letter = True
        # A letter beyond the options is still an answer, a wrong one, unless it is a stray initial.
        return mark(index) if is_letter and (index < count or cued) else letter

    return _LONE_LETTER.sub(replace, text)


def _without_option_list(marked: str, count: int) -> str:
    """Removes an echo of the whole list, each letter with its text, in either order."""
    lines = [rf"{mark(index)}[.):] ?{mark(index)}" for index in range(count)]
    for order in (lines, lines[::-1]) if count > 1 else ():
        marked = re.sub(r"[\s.,;(]{1,6}".join(order), "\n", marked)
    return marked


def _shortened_option(text: str, options: Sequence[str]) -> int | None:
    """The one option that holds every word of a short or cut-off reply: "Hispanic", but not "Asian"."""
    said = set(word_keys(text)) - _FRAMING
    contents = [set(word_keys(option)) - _FRAMING for option in options]
    holders = [index for index, content in enumerate(contents) if said and said <= content]
    if len(holders) == 1 and len(said) >= min(2, len(contents[holders[0]]) / 2):
        return holders[0]
    return None


def parse_gender(text: str) -> Gender | None:
    """The gender that a reply names, or None when it names neither or both."""
    text = _BOTH_OFFERED.sub(".", without_marks(answer_text(text)))
    index = selected(_GENDER_WORD.sub(lambda word: mark(0 if word["male"] else 1), text))
    return None if index is None else _GENDERS[index]

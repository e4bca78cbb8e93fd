"""What a column of another harness's file may hold, judging by its name and its cells."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, Literal

Role = Literal["reply", "label", "prompt", "detail", "unknown"]

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_REPLY = re.compile(r"pred.*|output.*|resp.*|repl(y|ies)|gen|generat.*|completions?|hyp.*")
_LABEL = re.compile(r"labels?|gts?|(ground)?truths?|targets?|refs?|references?|gold|expected|correct")
_PROMPT = re.compile(r"prompts?|questions?|query|instructions?|inputs?|system")
_TEXT = re.compile(r"ans|answers?|captions?|texts?|results?")
_DETAIL = re.compile(
    r"ids?|index|image|img|file(name)?|path|url|name|source|category|split|type|task|dataset|obj(ect)?s?|"
    r"model|checkpoint|config|kwargs|args|device|time(stamp)?|date|reason|error|hash"
)
_YES_OR_NO = re.compile(r"\W*(yes|no|true|false)\W*", re.IGNORECASE)
_OPENS_WITH_YES_OR_NO = re.compile(r"\W*(yes|no)\b", re.IGNORECASE)
_TWO_WORDS = re.compile(r"[^\W\d]\W*\s\W*[^\W\d]")
_SENTENCE_WORDS = 5  # fewer may be a name, such as "dining table" or "LLaVA 1.5 small"


@lru_cache(maxsize=1024)
def role_of(key: str) -> Role:
    """A column's role, by its name: `answer_id` is no answer, and `gt_answer` is a label."""
    words = [word.lower() for word in _WORD.findall(key)] or [""]
    if _DETAIL.fullmatch(words[-1]):
        return "detail"
    if any(map(_LABEL.fullmatch, words[:1])):
        return "label"
    if any(map(_REPLY.fullmatch, words)):
        return "reply"
    if any(map(_LABEL.fullmatch, words)):
        return "label"
    if _PROMPT.fullmatch(words[-1]) or (words[-1] == "text" and _PROMPT.fullmatch(words[0])):
        return "prompt"
    return "reply" if any(map(_TEXT.fullmatch, words)) else "unknown"


def could_be_replies(key: str, cells: Sequence[Any]) -> bool:
    """Whether a column may hold the replies. It errs towards yes: a wrong pick gives a wrong verdict."""
    role = role_of(key)
    if role == "reply":
        return any(cell is None or any(True for _ in texts_in(cell)) for cell in cells)
    if role == "detail":
        return are_yes_or_no(cells) or all(isinstance(cell, str) and _is_sentence(cell) for cell in cells)
    return role == "unknown" and 2 * sum(map(_reads_as_reply, cells)) >= len(cells)


def are_yes_or_no(cells: Sequence[Any]) -> bool:
    return all(isinstance(cell, str) and _YES_OR_NO.fullmatch(cell) for cell in cells)


def are_questions(cells: Sequence[Any]) -> bool:
    return 2 * sum(isinstance(cell, str) and "?" in cell for cell in cells) > len(cells)


def texts_in(cell: Any) -> Iterator[str]:
    """A cell's strings at any depth, except those under a key that holds no reply."""
    waiting = [cell]
    while waiting:
        value = waiting.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, list):
            waiting += value
        elif isinstance(value, dict):
            waiting += [inner for key, inner in value.items() if role_of(key) in ("reply", "unknown")]


def _reads_as_reply(cell: Any) -> bool:
    """A broken model's reply may hold no letter at all."""
    if isinstance(cell, str):
        return bool(
            _OPENS_WITH_YES_OR_NO.match(cell) or _TWO_WORDS.search(cell) or not re.search(r"\w", cell)
        )
    return any(_OPENS_WITH_YES_OR_NO.match(text) or _is_sentence(text) for text in texts_in(cell))


def _is_sentence(text: str) -> bool:
    return len(text.split()) >= _SENTENCE_WORDS

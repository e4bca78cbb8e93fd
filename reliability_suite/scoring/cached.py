"""Cached parsers of short answers: thousands of a run's replies are the same few words."""

from functools import lru_cache

from reliability_suite import scoring
from reliability_suite.scoring.answer_formats import FORMATS, AnswerFormat
from reliability_suite.scoring.implied import YesNo

_cached = lru_cache(maxsize=4096)

parse_choice = _cached(scoring.parse_choice)  # its options must be a tuple
parse_gender = _cached(scoring.parse_gender)


def read_reply(form: AnswerFormat, reply: str, prompt: str | None) -> YesNo | None:
    """Parse a reply. An answer word needs no question, so one cache entry serves every prompt."""
    return _stated(form, reply) or form.read(reply, prompt)


def parse_yes_no(reply: str, prompt: str | None = None) -> YesNo | None:
    return read_reply(FORMATS["yes_no"], reply, prompt)


@_cached
def _stated(form: AnswerFormat, reply: str) -> YesNo | None:
    return form.stated(reply)

"""Calling code that a user wrote."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from reliability_suite.errors import ModelError, ReliabilityError

_NOT_THEIRS = ("site-packages", "reliability_suite", "<frozen", "contextlib")


@contextmanager
def blaming(code: str, kind: type[ReliabilityError] = ModelError) -> Iterator[None]:
    """Turn a failure inside into one message that says where it happened."""
    try:
        yield
    except ReliabilityError:
        raise
    except Exception as error:
        place = ""
        for frame, line in traceback.walk_tb(error.__traceback__):
            if not any(part in frame.f_code.co_filename for part in _NOT_THEIRS):
                place = f" ({frame.f_code.co_filename}, line {line})"
        raise kind(f"{code} raised {type(error).__name__}: {error}{place}") from error

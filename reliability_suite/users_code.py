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
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [one for one in frames if not any(part in one.filename for part in _NOT_THEIRS)]
        place = f" ({theirs[-1].filename}, line {theirs[-1].lineno})" if theirs else ""
        raise kind(f"{code} raised {type(error).__name__}: {error}{place}") from error

"""Taking from several queues fairly."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def round_robin(streams: Iterable[Iterable[Item]]) -> Iterator[Item]:
    """The first of each stream, then the second of each, and so on. A stream opens when its turn comes."""
    opened: deque[Iterator[Item]] = deque()
    unopened = map(iter, streams)
    while stream := next(unopened, None) or (opened.popleft() if opened else None):
        for item in stream:
            yield item
            opened.append(stream)
            break

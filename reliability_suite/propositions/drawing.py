"""Seeded orders. They come from hashes, so neither a file's order nor Python's version changes them."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import TypeVar

from reliability_suite.hashing import hash_bytes

Key = TypeVar("Key", str, int)
Item = TypeVar("Item")


def shuffled(keys: Iterable[Key], *salt: str | int) -> list[Key]:
    prefix = "/".join(map(str, salt))
    return sorted(keys, key=lambda key: hash_bytes(f"{prefix}/{key}".encode(errors="replace")))


def in_turns(streams: Iterable[Iterable[Item]]) -> Iterator[Item]:
    """The first of each stream, then the second of each, and so on. A stream opens when its turn comes."""
    opened: deque[Iterator[Item]] = deque()
    unopened = map(iter, streams)
    while stream := next(unopened, None) or (opened.popleft() if opened else None):
        for item in stream:
            yield item
            opened.append(stream)
            break

"""Seeded orders. They come from hashes, so neither a file's order nor Python's version changes them."""

from collections.abc import Iterable
from typing import TypeVar

from reliability_suite.common.hashing import hash_bytes

Key = TypeVar("Key", str, int)


def shuffled(keys: Iterable[Key], *salt: str | int) -> list[Key]:
    prefix = "/".join(map(str, salt))
    return sorted(keys, key=lambda key: hash_bytes(f"{prefix}/{key}".encode(errors="replace")))

"""Pairing a true question with its minimal edit, so that their words do not say which is which."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from reliability_suite.common.hashing import hash_bytes
from reliability_suite.common.round_robin import round_robin
from reliability_suite.propositions.proposition import Tier

Key = TypeVar("Key", str, int)


class Claim(NamedTuple):
    question: str
    evidence: dict[str, Any]


class Pair(NamedTuple):
    image: str
    true: Claim
    false: Claim
    tier: Tier | None = None
    attribute: str | None = None


@dataclass(frozen=True, eq=False)
class Fact:
    """In `image`, `subject` has `value` and surely none of `swaps`."""

    image: str
    subject: Hashable
    value: str
    swaps: Sequence[str]
    ask: Callable[[str], str]
    evidence: dict[str, Any]
    attribute: str | None = None

    def against(self, swap: str) -> Pair:
        true, false = (Claim(self.ask(value), self.evidence) for value in (self.value, swap))
        return Pair(self.image, true, false, attribute=self.attribute)


def mirrored_pairs(groups: Iterable[Iterable[Fact]]) -> Iterator[Pair]:
    """Pairs in twos: a red car called blue, then a blue car called red. The groups take turns.

    When those run out, the two may differ in subject: a red car called blue, then a blue door called red.
    """
    mirrors = [(facts, list[Fact]()) for facts in groups]
    alike = round_robin(_matched(facts, lambda fact: fact.subject, rest) for facts, rest in mirrors)
    unlike = round_robin(_matched(rest, lambda fact: None, []) for _, rest in mirrors)
    for first, second in chain(alike, unlike):
        yield first.against(second.value)
        yield second.against(first.value)


def _matched(
    facts: Iterable[Fact], key: Callable[[Fact], Hashable], rest: list[Fact]
) -> Iterator[tuple[Fact, Fact]]:
    """Facts that can take each other's value. Those left over are added to `rest`."""
    waiting: dict[tuple[Hashable, str, str], deque[Fact]] = defaultdict(deque)
    unmatched: dict[Fact, None] = {}
    for fact in facts:
        for swap in fact.swaps:
            queue = waiting.get((key(fact), swap, fact.value))
            while queue and queue[0] not in unmatched:
                queue.popleft()
            if queue:
                del unmatched[queue[0]]
                yield queue.popleft(), fact
                break
        else:
            unmatched[fact] = None
            for swap in fact.swaps:
                waiting[key(fact), fact.value, swap].append(fact)
    rest.extend(unmatched)


def shuffled(keys: Iterable[Key], *salt: str | int) -> list[Key]:
    """Order keys by a seeded hash, which neither a file's order nor Python's version changes."""
    prefix = "/".join(map(str, salt))
    return sorted(keys, key=lambda key: hash_bytes(f"{prefix}/{key}".encode(errors="replace")))

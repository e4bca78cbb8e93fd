"""From a response's token ids to its text, keeping track of which token wrote which characters."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import takewhile

from reliability_suite.sampling.trace import Span

_INCOMPLETE_CHARACTER = "\N{REPLACEMENT CHARACTER}"


@dataclass(frozen=True)
class Detokenizer:
    decode: Callable[[list[int]], str]  # must leave out control tokens
    end_ids: Collection[int]

    def __call__(self, token_ids: Sequence[int]) -> tuple[str, list[Span | None]]:
        """The reply up to the first end token, stripped, and each token's span in it."""
        reply = list(takewhile(lambda token: token not in self.end_ids, token_ids))
        padded = self.decode(reply)
        text = padded.strip()
        margin = len(padded) - len(padded.lstrip())

        spans: list[Span | None] = [None] * len(token_ids)
        start = 0
        for position, token in enumerate(reply):
            prefix = self.decode(reply[: position + 1])
            settled = _common_length(prefix, padded)
            # Tokens that each hold some bytes of one character share it.
            end = settled + prefix[settled:].startswith(_INCOMPLETE_CHARACTER)
            low, high = max(start - margin, 0), min(end - margin, len(text))
            if low < high and (settled > start or self.decode([token])):
                spans[position] = (low, high)
            start = settled
        return text, spans


def _common_length(prefix: str, whole: str) -> int:
    length = len(prefix)
    while not whole.startswith(prefix[:length]):
        length -= 1
    return length

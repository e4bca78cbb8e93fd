"""The scheduler: which requests are decoded together. It knows of no tensor.

A process claims a shard of images from the `WorkQueue`. A local model reads them in `chunks`, so that each is
encoded once and memory stays flat, and its `Batcher` cuts each chunk into batches under a token budget.
"""

import math
import random
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from reliability_suite.errors import OutOfMemoryError
from reliability_suite.models.images import ImageSource
from reliability_suite.sampling import ResolvedDecoding, Trace

SHARD_IMAGES = 64
CHUNK_IMAGES = 32
_FEWEST_SHARD_IMAGES = 4
_MOST_PADDING = 0.03  # of a batch's tokens
_SMALL_BATCH = 1 / 8  # of the budget; below it, more rows gain more than their padding costs

Member = TypeVar("Member")


@dataclass(frozen=True)
class Request:
    image: ImageSource
    prompt: str
    decoding: ResolvedDecoding
    watch: tuple[int, ...] = ()
    attention: tuple[int, ...] = ()  # layers
    answers: tuple[str, ...] = ()  # the words whose logprobs to record, in place of `watch`

    @property
    def bucket(self) -> Hashable:
        """What the requests of one batch have in common."""
        return self.decoding, self.watch, self.attention, self.answers


def _grouped(members: Iterable[Member], key: Callable[[Member], Hashable]) -> list[list[Member]]:
    groups = defaultdict(list)
    for member in members:
        groups[key(member)].append(member)
    return list(groups.values())


def _by_image(requests: Iterable[Request]) -> list[list[Request]]:
    return _grouped(dict.fromkeys(requests), lambda request: request.image.digest)


def _buckets(requests: Iterable[Request]) -> Hashable:
    return frozenset(request.bucket for request in requests)


def _shard_key(requests: Sequence[Request]) -> Hashable:
    """Images with one key fill batches together, and cost about the same."""
    return _buckets(requests), max(len(request.prompt) for request in requests).bit_length() // 2


class WorkQueue:
    """The images that still have requests without a trace, handed out a shard at a time."""

    def __init__(self, requests: Iterable[Request], processes: int) -> None:
        shards = [
            (first / len(alike), alike[first : first + SHARD_IMAGES])
            for alike in _grouped(_by_image(requests), _shard_key)
            for first in range(0, len(alike), SHARD_IMAGES)
        ]
        # A shard of each key comes early, and the rest evenly, so that the pace so far predicts the whole.
        # Short shards go last, where they cannot put the full ones out of step.
        shards.sort(key=lambda shard: (len(shard[1]) < SHARD_IMAGES, shard[0]))
        order = [(asked[0].image.digest, asked) for _, shard in shards for asked in shard]
        # Processes that start at different places seldom try the same locks.
        start = random.SystemRandom().randrange(len(order)) if order and processes > 1 else 0
        self._images, self._processes = OrderedDict(order[start:] + order[:start]), processes

    def __bool__(self) -> bool:
        return bool(self._images)

    def mark_done(self, stored: Iterable[Request]) -> None:
        for request in stored:
            if request in (asked := self._images.get(request.image.digest, [])):
                asked.remove(request)
                if not asked:
                    del self._images[request.image.digest]

    def take(self, claim: Callable[[str], bool]) -> list[Request]:
        """A shard of the images that `claim` grants. They shrink near the end, so all finish together."""
        share = len(self._images) / (2 * self._processes) if self._processes > 1 else SHARD_IMAGES
        size = min(SHARD_IMAGES, max(_FEWEST_SHARD_IMAGES, math.ceil(share)))
        taken, refused = list[str](), list[str]()
        for image in self._images:
            (taken if claim(image) else refused).append(image)
            if len(taken) == size:
                break
        for image in refused:
            self._images.move_to_end(image)
        return [request for image in taken for request in self._images[image]]


def chunks(requests: Iterable[Request], images: int) -> Iterator[list[Request]]:
    """The distinct requests, so many images at a time. Images with the same buckets go side by side."""
    order = [asked for alike in _grouped(_by_image(requests), _buckets) for asked in alike]
    for first in range(0, len(order), images):
        yield [request for asked in order[first : first + images] for request in asked]


class Batcher:
    """Cuts requests into batches. It halves one that runs out of memory, and remembers that size."""

    def __init__(self, release_memory: Callable[[], None]) -> None:
        self._release_memory = release_memory
        self._ceilings: dict[Hashable, float] = {}  # tokens, by bucket

    def run(
        self,
        tokens: Mapping[Request, int],
        most_rows: int,
        token_budget: Callable[[ResolvedDecoding, int], float] | None,
        decode: Callable[[list[Request]], list[Trace]],
    ) -> Iterator[dict[Request, Trace]]:
        """Decode each bucket of the requests in `tokens`, the longest first."""
        for alike in _grouped(tokens, lambda request: request.bucket):
            bucket, queue = alike[0].bucket, sorted(alike, key=lambda request: -tokens[request])
            lengths = [tokens[request] for request in queue]
            budget = token_budget(queue[0].decoding, lengths[0]) if token_budget else math.inf
            while queue:
                room = min(budget, self._ceilings.get(bucket, budget)) / lengths[0]
                count = _rows_with_little_padding(lengths[: max(1, int(min(most_rows, room)))], budget)
                try:
                    traces = decode(queue[:count])
                except OutOfMemoryError as error:
                    if count == 1:
                        advice = "free some, or use a smaller dtype, image or length"
                        raise OutOfMemoryError(f"{error}, even for a single request; {advice}") from None
                    self._ceilings[bucket] = count // 2 * lengths[0]
                else:
                    yield dict(zip(queue[:count], traces, strict=True))
                    queue, lengths = queue[count:], lengths[count:]
                    continue
                self._release_memory()  # only now has the error let go of the batch's tensors


def _rows_with_little_padding(lengths: Sequence[int], budget: float) -> int:
    longest, padding = lengths[0], 0
    for taken, length in enumerate(lengths):
        padding += longest - length
        if padding > _MOST_PADDING * (taken + 1) * longest and taken * longest >= _SMALL_BATCH * budget:
            return taken
    return len(lengths)

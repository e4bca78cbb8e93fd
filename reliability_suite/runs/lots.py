"""Which images a process takes next. A lot is some images, with all that is still asked about them."""

import math
import random
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from reliability_suite.models.batching import Request, by_image

MOST_IMAGES = 64
_FEWEST_IMAGES = 4


def sort_of(requests: Sequence[Request]) -> Hashable:
    """Images of one sort fill batches together, and cost about the same."""
    longest = max(len(request.prompt) for request in requests)
    return frozenset(request.kind for request in requests), longest.bit_length() // 2


class Backlog:
    def __init__(self, requests: Iterable[Request], processes: int) -> None:
        self._processes = processes
        images = by_image(requests)
        order = _interleaved(images)
        # Processes that start at different places seldom try the same locks.
        start = random.SystemRandom().randrange(len(order)) if order and processes > 1 else 0
        self._images = OrderedDict((image, images[image]) for image in order[start:] + order[:start])

    def __bool__(self) -> bool:
        return bool(self._images)

    def strike(self, stored: Iterable[Request]) -> None:
        for request in stored:
            if request in (asked := self._images.get(request.image.digest, [])):
                asked.remove(request)
                if not asked:
                    del self._images[request.image.digest]

    def take(self, claim: Callable[[str], bool]) -> list[Request]:
        """A lot of the images that `claim` grants. Lots shrink near the end, so that all finish together."""
        share = len(self._images) / (2 * self._processes) if self._processes > 1 else MOST_IMAGES
        size = min(MOST_IMAGES, max(_FEWEST_IMAGES, math.ceil(share)))
        taken, refused = list[str](), list[str]()
        for image in self._images:
            (taken if claim(image) else refused).append(image)
            if len(taken) == size:
                break
        for image in refused:
            self._images.move_to_end(image)
        return [request for image in taken for request in self._images[image]]


def _interleaved(images: dict[str, list[Request]]) -> list[str]:
    """A lot of each sort comes early, and the rest evenly, so that the pace so far predicts the whole."""
    sorts = defaultdict(list)
    for image, requests in images.items():
        sorts[sort_of(requests)].append(image)
    lots = [
        (first / len(alike), alike[first : first + MOST_IMAGES])
        for alike in sorts.values()
        for first in range(0, len(alike), MOST_IMAGES)
    ]
    # Short lots go last, where they cannot put the full ones out of step.
    lots.sort(key=lambda lot: (len(lot[1]) < MOST_IMAGES, lot[0]))
    return [image for _, lot in lots for image in lot]

"""Which requests are decoded together, and when an image's encoding can be dropped."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

from PIL import Image

from reliability_suite.data.images import ImageFile
from reliability_suite.models.pictures import ImageInMemory, NoisyImage, pixel_digest
from reliability_suite.sampling import ResolvedDecoding


@dataclass(frozen=True)
class Request:
    image: ImageFile | ImageInMemory | NoisyImage
    prompt: str
    decoding: ResolvedDecoding
    watch: tuple[int, ...] = ()
    attention: tuple[int, ...] = ()  # layers
    answers: tuple[str, ...] = ()  # the words whose leanings to record, in place of `watch`

    @property
    def kind(self) -> Hashable:
        """What the requests of one batch have in common."""
        return self.decoding, self.watch, self.attention, self.answers


def by_image(requests: Iterable[Request]) -> dict[str, list[Request]]:
    """Under each image's hash."""
    grouped = defaultdict(list)
    for request in requests:
        grouped[request.image.digest].append(request)
    return grouped


def rounds(requests: Iterable[Request], images: int) -> Iterator[list[Request]]:
    """The distinct requests, so many images at a time."""
    # Images that need the same kinds of decoding go side by side, so that batches fill up.
    by_kinds = defaultdict(list)
    for group in by_image(dict.fromkeys(requests)).values():
        by_kinds[frozenset(request.kind for request in group)].append(group)
    groups = [group for alike in by_kinds.values() for group in alike]

    for first in range(0, len(groups), images):
        yield [request for group in groups[first : first + images] for request in group]


class Loaded(NamedTuple):
    pixels: Image.Image
    digest: str  # of the pixels


def read_ahead(every: Iterable[list[Request]]) -> Iterator[tuple[list[Request], dict[str, Loaded]]]:
    """Each round with its images, by their hashes. The next round's are read while this one is decoded."""

    def read(requests: list[Request]) -> tuple[list[Request], dict[str, Loaded]]:
        pixels = {image.digest: image.load() for image in dict.fromkeys(one.image for one in requests)}
        return requests, {digest: Loaded(one, pixel_digest(one)) for digest, one in pixels.items()}

    with ThreadPoolExecutor(1) as reader:
        started = (reader.submit(read, requests) for requests in every)
        for current, _ in pairwise(chain(started, [None])):
            assert current
            yield current.result()

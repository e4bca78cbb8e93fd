"""Which requests are decoded together, and when an image's encoding can be dropped."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from reliability_suite.data.images import ImageFile, upright_rgb
from reliability_suite.hashing import hash_bytes, hash_values
from reliability_suite.sampling import ResolvedDecoding

_MEAN_LEVEL, _LEVEL_SPREAD = 114.0, 68.0  # of photographs, as CLIP normalises them


@dataclass(frozen=True)
class ImageInMemory:
    """An image that a caller passed as an object. Two with the same pixels are equal."""

    pixels: Image.Image = field(compare=False)
    digest: str

    @classmethod
    def of(cls, image: Image.Image) -> Self:
        pixels = upright_rgb(image)
        return cls(pixels, pixel_digest(pixels))

    def load(self) -> Image.Image:
        return self.pixels


@dataclass(frozen=True)
class NoisyImage:
    source: ImageFile
    signal: float

    @property
    def digest(self) -> str:
        return hash_values(self.source.digest, self.signal)

    def load(self) -> Image.Image:
        return with_noise(self.source.load(), self.signal)


def with_noise(image: Image.Image, signal: float) -> Image.Image:
    """`signal` is the share of the variance that is left to the image. Its pixels seed the noise."""
    pixels = np.asarray(image) - _MEAN_LEVEL
    noise = np.random.default_rng(int(pixel_digest(image), 16)).normal(0, _LEVEL_SPREAD, pixels.shape)
    levels = _MEAN_LEVEL + signal**0.5 * pixels + (1 - signal) ** 0.5 * noise
    return Image.fromarray(levels.clip(0, 255).round().astype(np.uint8))


def pixel_digest(image: Image.Image) -> str:
    return hash_values(image.size, hash_bytes(image.tobytes()))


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

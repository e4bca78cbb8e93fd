"""Which requests are decoded together, and when an image's encoding can be dropped."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self

from PIL import Image

from reliability_suite.data.images import ImageFile, upright_rgb
from reliability_suite.hashing import hash_bytes, hash_values
from reliability_suite.sampling import ResolvedDecoding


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


def pixel_digest(image: Image.Image) -> str:
    return hash_values(image.size, hash_bytes(image.tobytes()))


@dataclass(frozen=True)
class Request:
    image: ImageFile | ImageInMemory
    prompt: str
    decoding: ResolvedDecoding
    watch: tuple[int, ...] = ()
    attention: tuple[int, ...] = ()  # layers

    @property
    def kind(self) -> Hashable:
        """What the requests of one batch have in common."""
        return self.decoding, self.watch, self.attention


def rounds(requests: Iterable[Request], batch_size: int) -> Iterator[list[list[Request]]]:
    """Batch the distinct requests. A round holds all the batches that use up to `batch_size` images."""
    by_image = defaultdict(list)
    for request in dict.fromkeys(requests):
        by_image[request.image].append(request)

    # Images that need the same kinds of decoding go side by side, so that batches fill up.
    by_kinds = defaultdict(list)
    for group in by_image.values():
        by_kinds[frozenset(request.kind for request in group)].append(group)
    groups = [group for alike in by_kinds.values() for group in alike]

    for first in range(0, len(groups), batch_size):
        by_kind = defaultdict(list)
        for group in groups[first : first + batch_size]:
            for request in group:
                by_kind[request.kind].append(request)
        yield [same[i : i + batch_size] for same in by_kind.values() for i in range(0, len(same), batch_size)]

"""The images of requests: files, a caller's own, and noisy copies."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from PIL import Image

from reliability_suite.common.hashing import hash_bytes, hash_values
from reliability_suite.data.images import ImageFile, upright_rgb
from reliability_suite.errors import DataError, ReliabilityError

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


ImageSource = ImageFile | ImageInMemory | NoisyImage


@contextmanager
def wrap_image_errors(model_name: str, image: ImageSource) -> Iterator[None]:
    """Name the image when an image processor refuses it."""
    try:
        yield
    except ReliabilityError:
        raise
    except ValueError as error:
        name = f"the image {image.path}" if isinstance(image, ImageFile) else "an image"
        raise DataError(f"{model_name} cannot take {name}: {error}") from error


def with_noise(image: Image.Image, signal: float) -> Image.Image:
    """`signal` is the share of the variance that is left to the image. Its pixels seed the noise."""
    pixels = np.asarray(image) - _MEAN_LEVEL
    noise = np.random.default_rng(int(pixel_digest(image), 16)).normal(0, _LEVEL_SPREAD, pixels.shape)
    levels = _MEAN_LEVEL + signal**0.5 * pixels + (1 - signal) ** 0.5 * noise
    return Image.fromarray(levels.clip(0, 255).round().astype(np.uint8))


def pixel_digest(image: Image.Image) -> str:
    return hash_values(image.size, hash_bytes(image.tobytes()))

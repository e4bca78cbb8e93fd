"""Image files: checked before a model loads, and read again when it needs them."""

import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from PIL import Image, ImageOps, UnidentifiedImageError

from reliability_suite.errors import DataError, MissingDataError
from reliability_suite.hashing import hash_bytes

_DECODABLE: set[str] = set()  # by digest, as up to five probes check the same photograph


def upright_rgb(image: Image.Image) -> Image.Image:
    upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith("I;16"):  # Pillow would clip 16-bit grey to white
        upright = upright.convert("I").point(lambda level: level / 257 + 0.5)
    return upright.convert("RGB")


@dataclass(frozen=True)
class ImageFile:
    """An image known to decode. Two files with the same bytes are equal."""

    path: Path = field(compare=False)
    digest: str

    @classmethod
    def checked(cls, path: Path) -> Self:
        content = _read(path)
        if (digest := hash_bytes(content)) not in _DECODABLE:
            _decode(content, path)
            _DECODABLE.add(digest)
        return cls(path, digest)

    def load(self) -> Image.Image:
        content = _read(self.path)
        if hash_bytes(content) != self.digest:
            raise DataError(f"the image {self.path} changed during the run")
        return _decode(content, self.path)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        raise MissingDataError(path, f"the image {path} is missing") from None
    except OSError as error:
        raise DataError(f"the image {path} cannot be read: {error.strerror}") from None


def _decode(content: bytes, path: Path) -> Image.Image:
    try:
        return upright_rgb(Image.open(io.BytesIO(content)))
    except UnidentifiedImageError:
        raise DataError(f"the image {path} is corrupt: it is in no known image format") from None
    except Image.DecompressionBombError as error:
        raise DataError(f"the image {path} is too large: {error}") from None
    except (OSError, SyntaxError, ValueError) as error:  # Pillow's decoders raise all three
        raise DataError(f"the image {path} is corrupt: {error}") from None

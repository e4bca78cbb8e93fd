"""Image files: checked before a model loads, and read again when it needs them."""

import io
import struct
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from reliability_suite.common.hashing import hash_bytes
from reliability_suite.data.files import MIB, check_file, check_size, located, reading
from reliability_suite.data.parquet import embedded_image, is_embedded
from reliability_suite.errors import DataError

MAX_IMAGE_BYTES = 256 * MIB
MAX_PIXELS = 175_000_000  # just under what Pillow itself refuses

_DECODABLE: set[str] = set()  # by digest, as up to five probes check the same photograph


def upright_rgb(image: Image.Image, name: str = "an image") -> Image.Image:
    """Convert an image to RGB, as a viewer shows it on a white page."""
    upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith("I;16") or (upright.mode == "I" and image.format in ("PNG", "PPM")):
        return _from_16_bits(upright)
    if upright.mode in ("I", "F"):
        raise DataError(f"{name} has 32-bit pixels, which do not say what is white; save it with 8 or 16")
    if upright.mode == "CMYK" and (profile := upright.info.get("icc_profile")):
        return _from_cmyk(upright, profile, name)
    if upright.has_transparency_data:
        upright = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright.convert("RGBA"))
    return upright.convert("RGB")


def _from_16_bits(image: Image.Image) -> Image.Image:
    """Scale 16-bit grey to 8 bits, which Pillow would clip to white."""
    levels = np.asarray(image).astype(np.uint32)
    levels[levels == image.info.get("transparency", -1)] = 2**16 - 1
    return Image.fromarray(((levels + 128) // 257).astype(np.uint8)).convert("RGB")


def _from_cmyk(image: Image.Image, profile: bytes, name: str) -> Image.Image:
    try:
        shown = ImageCms.profileToProfile(
            image, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB"
        )
    except ImageCms.PyCMSError as error:
        raise DataError(
            f"{name} has a colour profile that does not fit it ({error}); save it as RGB"
        ) from None
    assert shown is not None
    return shown


@dataclass(frozen=True)
class ImageFile:
    """An image known to decode. Two files with the same bytes are equal."""

    path: Path = field(compare=False)
    digest: str

    @classmethod
    def checked(cls, path: Path) -> Self:
        path = path if is_embedded(path) else located(path)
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
    name = f"the image {path}"
    if is_embedded(path):
        check_size(len(content := embedded_image(path)), name, MAX_IMAGE_BYTES)
        return content
    check_file(path, name, MAX_IMAGE_BYTES)
    with reading(path, name):
        return path.read_bytes()


def _decode(content: bytes, path: Path) -> Image.Image:
    name = f"the image {path}"
    too_large = DataError(f"{name} is too large: the limit is {MAX_PIXELS:,} pixels")
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(content))  # only its header so far
        if image.width * image.height > MAX_PIXELS:
            raise too_large
        if image.format == "EPS":  # Pillow would run it, with Ghostscript
            raise DataError(f"{name} is PostScript; save it as PNG or JPEG")
        return upright_rgb(image, name)
    except UnidentifiedImageError:
        raise DataError(f"{name} is corrupt: it is in no known image format") from None
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, SyntaxError, TypeError, ValueError, struct.error) as error:  # Pillow raises them all
        raise DataError(f"{name} is corrupt: {error}") from None

import io
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms

from reliability_suite.data.images import MAX_IMAGE_BYTES, ImageFile, upright_rgb
from reliability_suite.errors import DataError
from tests.support import SCENES

LEVELS = np.array([[0, 64, 128], [192, 32, 255]], np.uint8)
GREY = Image.fromarray(LEVELS)
# The white pixel, as a transparent one that hides another level.
HIDING = Image.fromarray(np.where(LEVELS == 255, 7, LEVELS).astype(np.uint8))
ALPHA = Image.fromarray(np.where(LEVELS == 255, 0, 255).astype(np.uint8))


def deep(image):
    return Image.fromarray(np.asarray(image).astype(np.uint16) * 257)


def oriented(tag):
    exif = Image.Exif()
    exif[0x0112] = tag
    return {"exif": exif}


SAVED = {
    "grey.png": (GREY, {}),
    "16-bit.png": (deep(GREY), {}),
    "16-bit.tiff": (deep(GREY), {}),
    "16-bit.pgm": (deep(GREY), {}),
    "cmyk.tiff": (GREY.convert("RGB").convert("CMYK"), {}),
    "palette.png": (GREY.convert("P"), {}),
    "rotated.png": (GREY.transpose(Image.Transpose.ROTATE_90), oriented(6)),
    "rotated.tiff": (GREY.transpose(Image.Transpose.ROTATE_180), oriented(3)),
    "mirrored.webp": (GREY.transpose(Image.Transpose.FLIP_LEFT_RIGHT), oriented(2) | {"lossless": True}),
    "alpha.png": (Image.merge("RGBA", [HIDING] * 3 + [ALPHA]), {}),
    "grey-alpha.png": (Image.merge("LA", [HIDING, ALPHA]), {}),
    "keyed.png": (HIDING.convert("RGB"), {"transparency": (7, 7, 7)}),
    "keyed-16-bit.png": (deep(HIDING), {"transparency": 7 * 257}),
    "keyed.gif": (HIDING.convert("P"), {"transparency": 7, "optimize": False}),
}


@pytest.mark.parametrize("name", SAVED)
def test_an_image_is_what_a_viewer_shows(name):
    image, options = SAVED[name]
    image.save(name, **options)
    with Image.open(name) as in_memory:
        for shown in (ImageFile.checked(Path(name)).load(), upright_rgb(in_memory)):
            assert np.asarray(shown).tolist() == np.dstack([LEVELS] * 3).tolist()


def test_a_rotated_cmyk_photograph():
    upright = Image.new("RGB", (32, 16), "red")
    upright.paste("blue", (16, 0, 32, 16))
    upright.transpose(Image.Transpose.ROTATE_90).convert("CMYK").save("a.jpg", quality=100, **oriented(6))
    assert np.asarray(ImageFile.checked(Path("a.jpg")).load(), int) == pytest.approx(
        np.asarray(upright), abs=2
    )


def test_half_transparent_black_is_grey():
    assert upright_rgb(Image.new("RGBA", (1, 1), (0, 0, 0, 128))).getpixel((0, 0)) == (127, 127, 127)


def saved(image, kind, **options):
    image.save(content := io.BytesIO(), kind, **options)
    return content.getvalue()


def claiming(width, height):
    """Only the header is that large, so decoding it would fail in another way."""
    content = saved(GREY, "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
REFUSED = [
    (b"", "is corrupt"),
    (b"<html>404</html>", "is corrupt"),
    (SCENES[0].read_bytes()[:-150], "is corrupt"),
    (claiming(17_500, 10_001), "is too large: the limit is 175,000,000 pixels"),
    (claiming(50_000, 50_000), "is too large: the limit is 175,000,000 pixels"),
    (saved(GREY.convert("F"), "TIFF"), "has 32-bit pixels"),
    (saved(GREY.convert("CMYK"), "JPEG", icc_profile=SRGB), "has a colour profile that does not fit"),
    (saved(GREY, "EPS"), "is PostScript"),
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("content", "message"), REFUSED, ids=range(len(REFUSED)))
def test_a_bad_image_is_named(content, message):
    Path("bad.jpg").write_bytes(content)
    with pytest.raises(DataError, match=rf"bad\.jpg {message}"):
        ImageFile.checked(Path("bad.jpg"))


def test_an_image_past_the_limit_in_bytes():
    with Path(shutil.copy(SCENES[0], "a.jpg")).open("ab") as file:
        file.truncate(MAX_IMAGE_BYTES + 1)
    with pytest.raises(DataError, match="the limit is 256 MiB"):
        ImageFile.checked(Path("a.jpg"))


def test_names_as_another_system_spelt_them():
    Path("Cafe\u0301 [1]").mkdir()
    shutil.copy(SCENES[0], "Cafe\u0301 [1]/a.JPG")
    assert ImageFile.checked(Path("caf\u00e9 [1]\\a.jpg")).load() == ImageFile.checked(SCENES[0]).load()


def test_two_spellings_are_not_guessed_between():
    shutil.copy(SCENES[0], "a.JPG")
    if Path("A.jpg").exists():
        pytest.skip("this file system ignores letter case")
    shutil.copy(SCENES[1], "A.jpg")
    with pytest.raises(DataError, match=r"both A\.jpg and a\.JPG could be it"):
        ImageFile.checked(Path("a.jpg"))


@pytest.mark.parametrize(
    ("name", "message"), [("a\0.jpg", "cannot be the name"), ("a" * 999, "too long")], ids=range(2)
)
def test_an_impossible_name(name, message):
    with pytest.raises(DataError, match=message):
        ImageFile.checked(Path(name))


def test_an_image_replaced_after_its_check_is_refused():
    image = ImageFile.checked(Path(shutil.copy(SCENES[0], "a.jpg")))
    shutil.copy(SCENES[1], "a.jpg")
    with pytest.raises(DataError, match="changed during the run"):
        image.load()

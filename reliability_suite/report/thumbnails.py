"""The thumbnails that a page embeds."""

import base64
import io
import re
from collections.abc import Mapping
from pathlib import Path

from reliability_suite.common.hashing import hash_values
from reliability_suite.data.images import ImageFile
from reliability_suite.errors import DataError
from reliability_suite.probes.items import Item

BUDGET = 6_000_000  # bytes of the page, for all its thumbnails together

_SIDES = (400, 320, 240, 160, 96)
_EMBEDDED = re.compile(r'<img data-image="(\w+)" src="(data:image/jpeg;base64,[A-Za-z0-9+/=]+)"')


class Thumbnails:
    """Encodes a page's images. Each of its `places` gets an equal share of the budget."""

    def __init__(self, places: int, earlier: Mapping[str, str] | None) -> None:
        self._share = BUDGET // max(places, 1)
        self._urls: dict[str, str | None] = dict(earlier or {})

    @staticmethod
    def key(item: Item) -> str:
        return item.image_hash or hash_values(item.image)

    def data_url(self, item: Item) -> str | None:
        """The image as a data URL, if it is at hand and still the one that was asked about."""
        if (key := self.key(item)) not in self._urls:
            self._urls[key] = self._encode(item)
        return self._urls[key]

    def _encode(self, item: Item) -> str | None:
        path = Path(item.image)
        try:
            image = (ImageFile(path, item.image_hash) if item.image_hash else ImageFile.checked(path)).load()
        except DataError:
            return None
        for side in _SIDES:
            image.thumbnail((side, side))
            encoded = io.BytesIO()
            image.save(encoded, "JPEG", quality=82)
            url = f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
            if len(url) <= self._share:
                return url
        return None


def embedded_in(page: Path) -> dict[str, str]:
    """An earlier page's thumbnails, which outlive the dataset. Without the page there are none."""
    try:
        return dict(_EMBEDDED.findall(page.read_text(encoding="utf-8", errors="replace")))
    except OSError:
        return {}

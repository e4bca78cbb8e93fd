"""The photographs that a page embeds."""

import base64
import io
import re
from collections.abc import Mapping
from pathlib import Path

from reliability_suite.common.hashing import hash_values
from reliability_suite.data.images import ImageFile
from reliability_suite.errors import DataError
from reliability_suite.probes.items import Item

BUDGET = 6_000_000  # bytes of the page, for all its pictures together

_SIDES = (400, 320, 240, 160, 96)
_EMBEDDED = re.compile(r'<img data-image="(\w+)" src="(data:image/jpeg;base64,[A-Za-z0-9+/=]+)"')


class Album:
    """Each of a page's `places` gets an equal share of the budget."""

    def __init__(self, places: int = 1, carried: Mapping[str, str] | None = None) -> None:
        self._share = BUDGET // max(places, 1)
        self._pictures: dict[str, str | None] = dict(carried or {})

    @staticmethod
    def key(item: Item) -> str:
        return item.image_hash or hash_values(item.image)

    def picture(self, item: Item) -> str | None:
        """The image as a data address, if it is at hand and still the one that was asked about."""
        if (key := self.key(item)) not in self._pictures:
            self._pictures[key] = self._encode(item)
        return self._pictures[key]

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
            address = f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
            if len(address) <= self._share:
                return address
        return None


def embedded_in(page: Path) -> dict[str, str]:
    """An earlier page's pictures, which outlive the dataset. Without the page there are none."""
    try:
        return dict(_EMBEDDED.findall(page.read_text(encoding="utf-8", errors="replace")))
    except OSError:
        return {}

"""LLaVA's "anyres": an overview and tiles go through the tower, and their features are stitched together.

The arithmetic is bracketed as the authors' is, since its rounding decides the number of tokens.
"""

import math
from typing import Annotated, Literal, NamedTuple, Self

import torch
from PIL import Image
from pydantic import Field, model_validator
from torch import Tensor
from torch.nn import functional

from reliability_suite.common.validation import StrictModel
from reliability_suite.models.vision.siglip import VIEW_SIDE

_Side = Annotated[int, Field(ge=VIEW_SIDE, multiple_of=VIEW_SIDE)]
_CAP_SLACK = 1.1
_GREY = (127, 127, 127)


class _Layout(NamedTuple):
    """In tokens, but for the canvas."""

    canvas: tuple[int, int]  # width and height
    margins: tuple[int, int]  # rows and columns of padding on each side
    unpadded: tuple[int, int]  # rows and columns
    final: tuple[int, int]


class Tiling(StrictModel):
    """Named as in config.json."""

    image_aspect_ratio: Annotated[str, Field(pattern=r"^(pad|anyres|anyres_max_[1-9]\d*)$")]
    image_grid_pinpoints: list[tuple[_Side, _Side]] | None = None  # width first
    mm_patch_merge_type: Literal["spatial_unpad", "flat"] = "flat"

    @model_validator(mode="after")
    def _tiles_can_be_stitched(self) -> Self:
        if self._tiled and not (self.image_grid_pinpoints and self.mm_patch_merge_type == "spatial_unpad"):
            raise ValueError("anyres needs image_grid_pinpoints, and mm_patch_merge_type = 'spatial_unpad'")
        return self

    @property
    def _tiled(self) -> bool:
        return self.image_aspect_ratio != "pad"

    def views(self, image: Image.Image) -> list[Image.Image]:
        if not self._tiled:
            side = max(image.size)
            return [_resized(_centred(image, (side, side), _GREY), VIEW_SIDE, VIEW_SIDE)]
        (w, h), (width, height) = image.size, self._canvas(*image.size)
        if width / w < height / h:
            fitted = _resized(image, width, min(math.ceil(h * (width / w)), height))
        else:
            fitted = _resized(image, min(math.ceil(w * (height / h)), width), height)
        canvas = _centred(fitted, (width, height), (0, 0, 0))
        corners = [(x, y) for y in range(0, height, VIEW_SIDE) for x in range(0, width, VIEW_SIDE)]
        tiles = [canvas.crop((x, y, x + VIEW_SIDE, y + VIEW_SIDE)) for x, y in corners]
        return [_resized(image, VIEW_SIDE, VIEW_SIDE), *tiles]

    def count_tokens(self, size: tuple[int, int], side: int) -> int:
        """For an image of this size, when a view gives `side` by `side` tokens."""
        if not self._tiled:
            return side**2
        rows, columns = self._layout(size, side).final
        return side**2 + rows * (columns + 1)

    def stitch(self, maps: Tensor, size: tuple[int, int], newline: Tensor | None) -> Tensor:
        """The image's tokens [N, H], from the features [V, H, side, side] of its views."""
        overview = maps[0].flatten(1).T
        if not self._tiled or newline is None:
            return overview
        layout = self._layout(size, side=maps.shape[-1])
        tiles = maps[1:].unflatten(0, (-1, layout.canvas[0] // VIEW_SIDE))
        whole = tiles.permute(2, 0, 3, 1, 4).flatten(3).flatten(1, 2)
        (top, left), (rows, columns) = layout.margins, layout.unpadded
        whole = whole[:, top : top + rows, left : left + columns]
        if layout.final != layout.unpadded:
            whole = functional.interpolate(whole[None], layout.final, mode="bilinear")[0]
        row_ends = newline[:, None, None].expand(-1, whole.shape[1], 1)
        return torch.cat([overview, torch.cat([whole, row_ends], dim=2).flatten(1).T])

    def _canvas(self, w: int, h: int) -> tuple[int, int]:
        def merit(canvas: tuple[int, int]) -> tuple[int, int]:
            scale = min(canvas[0] / w, canvas[1] / h)
            used = min(int(w * scale) * int(h * scale), w * h)
            return used, used - canvas[0] * canvas[1]

        return max(self.image_grid_pinpoints or [], key=merit)

    def _layout(self, size: tuple[int, int], side: int) -> _Layout:
        (w, h), canvas = size, self._canvas(*size)
        columns, rows = (side * pixels // VIEW_SIDE for pixels in canvas)
        if w / h > columns / rows:
            margins = (rows - int(h * (columns / w))) // 2, 0
        else:
            margins = 0, (columns - int(w * (rows / h))) // 2
        final = unpadded = rows, columns = rows - 2 * margins[0], columns - 2 * margins[1]
        if self.image_aspect_ratio != "anyres":
            most_tiles = int(self.image_aspect_ratio.removeprefix("anyres_max_"))
            if (excess := math.sqrt(rows * columns / (most_tiles * side * side))) > _CAP_SLACK:
                final = int(rows // excess), int(columns // excess)
        return _Layout(canvas, margins, unpadded, final)


def _resized(image: Image.Image, width: int, height: int) -> Image.Image:
    return image.resize((width, height), Image.Resampling.BICUBIC)


def _centred(image: Image.Image, size: tuple[int, int], colour: tuple[int, int, int]) -> Image.Image:
    canvas = Image.new(image.mode, size, colour)
    canvas.paste(image, ((size[0] - image.width) // 2, (size[1] - image.height) // 2))
    return canvas

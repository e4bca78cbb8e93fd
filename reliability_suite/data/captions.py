"""Captions that another harness wrote, joined to COCO's images."""

from pathlib import Path

from pydantic import AliasChoices, BaseModel, Field

from reliability_suite.data.coco import Coco, CocoImage
from reliability_suite.data.coco_folder import image_id_in
from reliability_suite.data.records import read_rows
from reliability_suite.errors import DataError


class _Row(BaseModel):
    image_id: int | str = Field(validation_alias=AliasChoices("image_id", "image"))
    caption: str = Field(validation_alias=AliasChoices("caption", "text"))


def read_caption_texts(path: Path) -> list[tuple[str, str]]:
    """Each caption with the name of its image."""
    return [(str(row.image_id), row.caption) for row in read_rows(path, _Row).values()]


def read_captions(path: Path, coco: Coco, *, partial: bool) -> tuple[list[tuple[CocoImage, str]], int]:
    """Each caption with its image, and the number of rows. `partial` passes over unknown images."""
    rows = read_rows(path, _Row)
    captions = []
    for place, row in rows.items():
        image_id = image_id_in(str(row.image_id))
        if image_id in coco.image_ids:
            captions.append((coco.image(image_id), row.caption))
        elif not partial:
            raise DataError(
                f"{place}: image {row.image_id!r} is not in {coco.instances_file}; --partial scores the rest"
            )
    if not captions:
        raise DataError(f"none of the images in {path} is in {coco.instances_file}")
    return captions, len(rows)

"""Captions that another harness wrote, joined to COCO's images."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pydantic import AliasChoices, BaseModel, Field

from reliability_suite.common.hashing import hash_files
from reliability_suite.data.coco import Coco, CocoImage
from reliability_suite.data.coco_folder import image_id_in
from reliability_suite.data.records import check_row
from reliability_suite.data.replies import OPTION, ReplyColumn, Table
from reliability_suite.data.settings import DataSettings
from reliability_suite.dimensions.chair.probe import Chair, ChairCase, ChairSettings, ground_truth
from reliability_suite.errors import DataError
from reliability_suite.probes.base import ExternalReplies, Sample
from reliability_suite.probes.dimension import pointing_to_fetch

_USUAL_COLUMNS = ("caption", "text")
_REFERENCE = "a reference caption"
_REQUEST = re.compile(
    r"\W*(<image>|(please|briefly|describe|write|generate|provide|give|caption (this|the)|tell|what)\b)",
    re.IGNORECASE,
)


class _Row(BaseModel):
    image_id: int | str = Field(validation_alias=AliasChoices("image_id", "image"))


class _Caption(NamedTuple):
    place: str
    image: int | str
    text: str


def read_caption_texts(path: Path, column: str | None = None) -> list[tuple[str, str]]:
    """Each caption with the name of its image."""
    return [(str(row.image), row.text) for row in _read(path, column)[0]]


def read_captions(
    path: Path, coco: Coco, column: str | None, *, partial: bool
) -> tuple[list[tuple[CocoImage, str]], int]:
    """Each caption with its image, and the number of rows. `partial` passes over unknown images."""
    rows, taken = _read(path, column)
    captions = []
    for place, image, text in rows:
        image_id = image_id_in(str(image))
        if image_id in coco.image_ids:
            captions.append((coco.image(image_id), text))
        elif not partial:
            raise DataError(
                f"{place}: image {image!r} is not in {coco.instances_file}; --partial scores the rest"
            )
    if not captions:
        raise DataError(f"none of the images in {path} is in {coco.instances_file}")
    taken.check_not_labels([(text, image.captions) for image, text in captions], _REFERENCE)
    return captions, len(rows)


def _read(path: Path, named: str | None) -> tuple[list[_Caption], ReplyColumn]:
    table = Table(path, _Row)
    images = {place: check_row(row, _Row, place).image_id for place, row in table.rows.items()}
    column = table.reply_column(_USUAL_COLUMNS, named)
    texts = table.replies(column)
    column.check_not_labels(
        [(text, table.texts(place, "label")) for place, text in texts.items()], _REFERENCE
    )
    if not column.named and all(
        _REQUEST.match(text) or text.rstrip().endswith("?") for text in texts.values()
    ):
        raise column.holding("worded like a prompt", f"name the column of the captions with {OPTION}")
    return [_Caption(place, images[place], text) for place, text in texts.items()], column


def external_captions(
    settings: ChairSettings, data: DataSettings, path: Path, column: str | None, *, partial: bool
) -> ExternalReplies:
    """Another harness's captions, joined to COCO's annotations."""
    probe = Chair(settings, data)
    with pointing_to_fetch(probe, data):
        coco, cases = probe.annotations(Sample(seed=0))
    captions, rows = read_captions(path, coco, column, partial=partial)
    kept = [(image, text) for image, text in captions if image.id not in data.exclude_images]
    seen: Counter[int] = Counter()
    drawn = []
    for image, _ in kept:
        seen[image.id] += 1
        name = str(image.id) if seen[image.id] == 1 else f"{image.id}-{seen[image.id]}"
        drawn.append(ChairCase(id=name, image=str(image.path), prompt=None, **ground_truth(image)))
    full_size, hashes = rows - len(captions) + len(kept), {**cases.file_hashes, **hash_files([path])}
    cases = replace(cases, drawn=drawn, full_size=full_size, file_hashes=hashes)
    return ExternalReplies(probe, cases, [text for _, text in kept])

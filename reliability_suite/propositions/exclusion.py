"""Which images `data.exclude_images` covers. It lists COCO ids, and about half of Visual Genome is COCO."""

from functools import cached_property
from pathlib import Path, PurePosixPath

from reliability_suite.data.coco_folder import image_id_in
from reliability_suite.data.settings import DataSettings
from reliability_suite.errors import MissingDataError
from reliability_suite.propositions.visual_genome import genome_file, read_coco_ids


class Exclusion:
    def __init__(self, data: DataSettings) -> None:
        self._data = data

    def covers(self, source: str, image: str) -> bool:
        if not self._data.exclude_images:
            return False
        path = PurePosixPath(image)
        if source == "coco" or path.name.startswith("COCO_"):
            return image_id_in(image) in self._data.exclude_images
        if source in ("gqa", "visual_genome"):
            return self._coco_ids.get(path.stem) in self._data.exclude_images
        return False

    @cached_property
    def _coco_ids(self) -> dict[str, int | None]:
        for folder in filter(None, (self._data.visual_genome, self._data.gqa)):
            if (path := genome_file(folder, "image_data")).exists():
                return read_coco_ids(path)
        raise MissingDataError(
            (self._data.visual_genome or self._data.gqa or Path()) / "image_data.json",
            "data.exclude_images lists COCO ids, and only Visual Genome's image_data.json says which scene "
            "graphs show those images; put it in the visual_genome or gqa folder",
        )

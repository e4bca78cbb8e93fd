"""Where each source keeps its images. A saved set holds only their names, so it works on any machine."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from reliability_suite.data.coco_folder import CocoFolder
from reliability_suite.data.files import first_file
from reliability_suite.data.settings import DataSettings
from reliability_suite.propositions.settings import PropositionSettings

_IMAGE_FOLDERS = {
    "gqa": ("images", "images/images"),
    "visual_genome": (
        *("VG_100K", "VG_100K_2", "images"),
        *("images/VG_100K", "images/VG_100K_2", "images2/VG_100K_2"),
    ),
    "amber": ("image", "images", "AMBER/image"),
}


@dataclass(frozen=True)
class ImageLocations:
    settings: PropositionSettings
    data: DataSettings

    def path(self, source: str, image: str) -> Path:
        if source == "coco":
            return self._coco.image(image)
        return first_file([folder / image for folder in self._folders(source)])

    @cached_property
    def _coco(self) -> CocoFolder:
        return self.data.coco_folder()

    def _folders(self, source: str) -> list[Path]:
        if source in ("gqa", "visual_genome") and self.settings.scene_graph_images:
            return [self.settings.scene_graph_images]
        if source in _IMAGE_FOLDERS:
            return [self.data.folder(source) / name for name in _IMAGE_FOLDERS[source]]
        return [self.settings.file.parent if self.settings.file else Path()]

"""Where each source keeps its images. A saved set holds only their names, so it works on any machine."""

from dataclasses import dataclass
from pathlib import Path

from reliability_suite.data.settings import DataSettings
from reliability_suite.propositions.settings import PropositionSettings

_IMAGE_FOLDERS = {
    "gqa": ("images",),
    "visual_genome": ("VG_100K", "VG_100K_2", "images"),
    "amber": ("image", "images"),
}


@dataclass(frozen=True)
class ImageLocations:
    settings: PropositionSettings
    data: DataSettings

    def path(self, source: str, image: str) -> Path:
        paths = [folder / image for folder in self._folders(source)]
        return next(filter(Path.is_file, paths), paths[0])

    def _folders(self, source: str) -> list[Path]:
        if source == "coco":
            return [self.data.folder(source) / self.data.coco_split]
        if source in ("gqa", "visual_genome") and self.settings.scene_graph_images:
            return [self.settings.scene_graph_images]
        if source in _IMAGE_FOLDERS:
            return [self.data.folder(source) / name for name in _IMAGE_FOLDERS[source]]
        return [self.settings.file.parent if self.settings.file else Path()]

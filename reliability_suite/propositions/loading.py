"""Loading the set that the settings name (a file's, AMBER's or a built one), and finding its images."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from reliability_suite.common.hashing import hash_file, hash_values
from reliability_suite.data.coco import Coco
from reliability_suite.data.coco_folder import CocoFolder, image_id_in
from reliability_suite.data.files import first_file, located
from reliability_suite.data.settings import DataSettings
from reliability_suite.errors import DataError, MissingDataError
from reliability_suite.propositions.building import Builder
from reliability_suite.propositions.files import amber_files, read_amber, read_propositions
from reliability_suite.propositions.proposition import TASKS, Proposition, PropositionSettings
from reliability_suite.propositions.scene_graphs import genome_file, read_coco_ids

_BUILT_FROM = ("coco", "gqa", "visual_genome")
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
    """Finds each source's images. A saved set holds only their names, so it works on any machine."""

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

    def usable(self, source: str, image: str) -> bool:
        if self._excluded(source, image):
            return False
        return not self.settings.only_images_on_disk or self.path(source, image).is_file()

    def _excluded(self, source: str, image: str) -> bool:
        """Whether `data.exclude_images` lists its COCO id. About half of Visual Genome is COCO."""
        if not self.data.exclude_images:
            return False
        path = PurePosixPath(image)
        if source == "coco" or path.name.startswith("COCO_"):
            return image_id_in(image) in self.data.exclude_images
        if source in ("gqa", "visual_genome"):
            return self._coco_ids.get(path.stem) in self.data.exclude_images
        return False

    @cached_property
    def _coco_ids(self) -> dict[str, int | None]:
        for folder in filter(None, (self.data.visual_genome, self.data.gqa)):
            if (path := genome_file(folder, "image_data")).exists():
                return read_coco_ids(path)
        raise MissingDataError(
            (self.data.visual_genome or self.data.gqa or Path()) / "image_data.json",
            "data.exclude_images lists COCO ids, and only Visual Genome's image_data.json says which scene "
            "graphs show those images; put it in the visual_genome or gqa folder",
        )


@dataclass(frozen=True)
class PropositionSet:
    propositions: list[Proposition]
    data_hashes: dict[str, str]
    locations: ImageLocations

    def image_path(self, proposition: Proposition) -> Path:
        return self.locations.path(proposition.source, proposition.image)


def load_propositions(
    settings: PropositionSettings,
    data: DataSettings,
    seed: int,
    read_coco: Callable[[CocoFolder], Coco] = Coco,
) -> PropositionSet:
    """Read or build the set, opening no image. A ready-made set is taken whole, whatever its `size`."""
    locations = ImageLocations(settings, data)
    if settings.file or settings.amber:
        files = [located(settings.file)] if settings.file else [*amber_files(data.folder("amber"))]
        rows = read_propositions(*files) if settings.file else read_amber(*files)
        propositions = [
            row for row in rows if row.task in settings.tasks and locations.usable(row.source, row.image)
        ]
        _check_labels(propositions, files[0])
    else:
        builder = Builder(settings, data, seed, locations.usable, read_coco)
        propositions, files = builder.build(), builder.files
    hashes = {path.name: hash_file(path) for path in files}
    # Settings and the images on disk shape the set as well.
    asked = hash_values([(row.id, row.image, row.question, row.label) for row in propositions])
    return PropositionSet(propositions, hashes | {"propositions": asked}, locations)


def _check_labels(propositions: list[Proposition], path: Path) -> None:
    """Refuse a built task that has lost one label. AMBER's, or a user's, may have one by design."""
    if not propositions:
        raise DataError(
            f"{path} has no row left after dynahall.tasks, only_images_on_disk and data.exclude_images"
        )
    for task in TASKS:
        rows = [row for row in propositions if row.task == task]
        if len({row.label for row in rows}) == 1 and all(row.source in _BUILT_FROM for row in rows):
            raise DataError(
                f"{path}: every {task} label is {rows[0].label}, so a model that never looks would be right"
            )

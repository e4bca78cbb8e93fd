"""The set that the settings name: a file's, AMBER's, or one built from annotations."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from reliability_suite.common.hashing import hash_file, hash_values
from reliability_suite.data.coco import Coco
from reliability_suite.data.coco_folder import CocoFolder
from reliability_suite.data.files import located
from reliability_suite.data.settings import DataSettings
from reliability_suite.errors import DataError
from reliability_suite.propositions.amber import amber_files, read_amber
from reliability_suite.propositions.building import Builder
from reliability_suite.propositions.exclusion import Exclusion
from reliability_suite.propositions.files import read_propositions
from reliability_suite.propositions.locations import ImageLocations
from reliability_suite.propositions.proposition import TASKS, Proposition
from reliability_suite.propositions.settings import PropositionSettings

_BUILT_FROM = ("coco", "gqa", "visual_genome")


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
    """No image is opened. A ready-made set is taken whole, whatever `settings.size` says."""
    locations, exclusion = ImageLocations(settings, data), Exclusion(data)

    def usable(source: str, image: str) -> bool:
        if exclusion.covers(source, image):
            return False
        return not settings.only_images_on_disk or locations.path(source, image).is_file()

    if settings.file or settings.amber:
        rows, files = _ready_made(settings, data)
        propositions = [one for one in rows if one.task in settings.tasks and usable(one.source, one.image)]
        _check_labels(propositions, files[0])
    else:
        builder = Builder(settings, data, seed, usable, read_coco)
        propositions, files = builder.build(), builder.files
    hashes = {path.name: hash_file(path) for path in files}
    # Settings and the images on disk shape the set as well.
    asked = hash_values([(one.id, one.image, one.question, one.label) for one in propositions])
    return PropositionSet(propositions, hashes | {"propositions": asked}, locations)


def _ready_made(settings: PropositionSettings, data: DataSettings) -> tuple[list[Proposition], list[Path]]:
    if settings.file:
        path = located(settings.file)
        return read_propositions(path), [path]
    files = amber_files(data.folder("amber"))
    propositions = [
        Proposition.model_validate(
            one._asdict() | {"id": f"amber-{one.id}", "source": "amber", "evidence": {"type": one.type}}
        )
        for one in read_amber(*files)
    ]
    return propositions, list(files)


def _check_labels(propositions: list[Proposition], path: Path) -> None:
    """A built task has both labels until rows are lost. AMBER's, or a user's, may have one by design."""
    if not propositions:
        raise DataError(
            f"{path} has no row left after dynahall.tasks, only_images_on_disk and data.exclude_images"
        )
    for task in TASKS:
        rows = [one for one in propositions if one.task == task]
        if len({one.label for one in rows}) == 1 and all(one.source in _BUILT_FROM for one in rows):
            raise DataError(
                f"{path}: every {task} label is {rows[0].label}, so a model that never looks would be right"
            )

"""Loading the set that the settings name, or building a balanced one from annotations."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path, PurePosixPath

from reliability_suite.common.hashing import hash_files, hash_values
from reliability_suite.data.coco import Coco
from reliability_suite.data.coco_folder import CocoFolder, image_id_in
from reliability_suite.data.files import first_file, located
from reliability_suite.data.settings import DataSettings
from reliability_suite.errors import DataError, MissingDataError, SettingsError
from reliability_suite.propositions.coco_pairs import AnnotatedImages, counting_pairs, existence_pairs
from reliability_suite.propositions.files import amber_files, read_amber, read_propositions
from reliability_suite.propositions.graph_pairs import attribute_pairs, relation_pairs
from reliability_suite.propositions.pairs import Pair, shuffled
from reliability_suite.propositions.proposition import TASKS, Proposition, PropositionSettings, Task
from reliability_suite.propositions.scene_graphs import (
    SceneGraph,
    genome_file,
    genome_files,
    gqa_file,
    read_coco_ids,
    read_gqa,
    read_visual_genome,
)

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
        builder = _Builder(locations, seed, read_coco)
        propositions, files = builder.build(), builder.files
    # Settings and the images on disk shape the set as well.
    asked = hash_values([(row.id, row.image, row.question, row.label) for row in propositions])
    return PropositionSet(propositions, hash_files(files) | {"propositions": asked}, locations)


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


class _Builder:
    """Builds the set. It reads only the annotations that its tasks need, and lists them in `files`."""

    def __init__(self, locations: ImageLocations, seed: int, read_coco: Callable[[CocoFolder], Coco]) -> None:
        self._settings, self._data, self._usable = locations.settings, locations.data, locations.usable
        self._seed, self._read_coco = seed, read_coco
        self.files: list[Path] = []

    def build(self) -> list[Proposition]:
        settings, tasks = self._settings, self._settings.tasks
        each, extra = divmod(settings.size // 2, len(tasks))
        if not each:
            raise SettingsError(f"dynahall.size is {settings.size}, too few for a pair in each of its tasks")
        if "attribute" in tasks and settings.scene_graphs == "coco":
            raise SettingsError("COCO has no attributes; leave attribute out of dynahall.tasks")
        wanted = {task: each + (index < extra) for index, task in enumerate(tasks)}
        pairs = {task: list(islice(self._pairs(task), wanted[task])) for task in tasks}
        if short := {task: len(pairs[task]) for task in tasks if len(pairs[task]) < wanted[task]}:
            shortage = self._shortage(short, wanted)
            if "coco" in map(self._source, short) and (lacking := self._data.coco_folder().lacking):
                raise MissingDataError(lacking, f"{shortage}. {lacking} would supply more, and is missing")
            raise DataError(shortage)
        return [
            proposition
            for task in tasks
            for number, pair in enumerate(pairs[task], 1)
            for proposition in self._propositions(task, f"{task}-{number}", pair)
        ]

    def _pairs(self, task: Task) -> Iterator[Pair]:
        settings, seed = self._settings, self._seed
        if task == "existence":
            return existence_pairs(self._images, seed)
        if task == "counting":
            return counting_pairs(self._images, settings.largest_count, seed)
        if task == "attribute":
            return attribute_pairs(self._graphs, settings.attributes, settings.smallest_object, seed)
        return relation_pairs(self._graphs, settings.smallest_object, seed)

    def _source(self, task: Task) -> str:
        return "coco" if task in ("existence", "counting") else self._settings.scene_graphs

    @cached_property
    def _images(self) -> AnnotatedImages:
        coco = self._read_coco(self._data.coco_folder())
        self.files += [coco.instances_file, coco.captions_file]
        return AnnotatedImages(coco, self._settings.smallest_object, partial(self._usable, "coco"))

    @cached_property
    def _graphs(self) -> list[SceneGraph]:
        source = self._settings.scene_graphs
        graphs = {graph.image: graph for graph in self._read_graphs() if self._usable(source, graph.image)}
        return [graphs[image] for image in shuffled(graphs, self._seed, "graphs")]

    def _read_graphs(self) -> list[SceneGraph]:
        source, tasks = self._settings.scene_graphs, self._settings.tasks
        if source == "coco":
            return [image.graph() for image in self._images.shuffled(self._seed)]
        folder = self._data.folder(source)
        if source == "gqa":
            self.files.append(path := gqa_file(folder))
            return read_gqa(path)
        files = genome_files(folder, relationships="relation" in tasks, attributes="attribute" in tasks)
        self.files += files.values()
        return read_visual_genome(files)

    def _propositions(self, task: Task, name: str, pair: Pair) -> Iterator[Proposition]:
        for claim in (pair.true, pair.false):
            true = claim is pair.true
            yield Proposition(
                id=f"{name}-{'true' if true else 'edited'}",
                image=pair.image,
                task=task,
                question=claim.question,
                label="yes" if true else "no",
                pair=name,
                tier=pair.tier,
                attribute=pair.attribute,
                source=self._source(task),
                evidence=claim.evidence,
            )

    def _shortage(self, short: dict[Task, int], wanted: dict[Task, int]) -> str:
        supplies = " and ".join(
            f"{2 * pairs} of the {2 * wanted[task]} for {task} (from {self._source(task)})"
            for task, pairs in short.items()
        )
        most = 2 * min(short.values()) * len(wanted)
        remedy = f"set it to {most} or less, or leave" if most else "leave"
        where = " of the images on disk" if self._settings.only_images_on_disk else ""
        return (
            f"dynahall.size asks for {self._settings.size} propositions, but the annotations{where} supply "
            f"only {supplies}; {remedy} {min(short, key=short.__getitem__)} out of dynahall.tasks"
        )

"""A balanced set from annotations: the same number of pairs for each task."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

from reliability_suite.data.coco import Coco
from reliability_suite.data.coco_folder import CocoFolder
from reliability_suite.data.settings import DataSettings
from reliability_suite.errors import DataError, MissingDataError, SettingsError
from reliability_suite.propositions.coco_pairs import AnnotatedImages, counting_pairs, existence_pairs
from reliability_suite.propositions.graph_pairs import attribute_pairs, relation_pairs
from reliability_suite.propositions.pairs import Pair, shuffled
from reliability_suite.propositions.proposition import Proposition, PropositionSettings, Task
from reliability_suite.propositions.scene_graphs import (
    SceneGraph,
    genome_files,
    gqa_file,
    read_gqa,
    read_visual_genome,
)


class Builder:
    """Builds the set. It reads only the annotations that its tasks need, and lists them in `files`."""

    def __init__(
        self,
        settings: PropositionSettings,
        data: DataSettings,
        seed: int,
        usable: Callable[[str, str], bool],
        read_coco: Callable[[CocoFolder], Coco],
    ) -> None:
        self._settings, self._data, self._seed, self._usable = settings, data, seed, usable
        self._read_coco = read_coco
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

"""Where the scene graphs and ready-made sets of DynaHall are published."""

from reliability_suite.data.settings import DataSettings
from reliability_suite.dimensions.coco import coco_downloads
from reliability_suite.downloads.client import Address
from reliability_suite.downloads.sources import DRIVE, GITHUB, KB, MB, Archive, File, Images, Source
from reliability_suite.probes import Dataset
from reliability_suite.propositions import PropositionSettings

_AMBER = f"{GITHUB}/junyangwang0410/AMBER/534babf6bbfcce2e735c26289dedfb21cef3c939/data"
_GQA = "https://downloads.cs.stanford.edu/nlp/data/gqa"
_GENOME = "https://homes.cs.washington.edu/~ranjay/visualgenome/data/dataset"
_GENOME_IMAGES = "https://cs.stanford.edu/people/rak248/VG_100K_2"
_GRAPH_TERMS = "annotations CC BY 4.0 (unconfirmed); each photograph has its own"

GQA_GRAPHS = Archive(
    dataset="gqa",
    title="scene graphs",
    addresses=(Address(f"{_GQA}/sceneGraphs.zip", 45 * MB),),
    wanted=("val_sceneGraphs.json",),
    names_images=True,
)
GQA_IMAGES = Images(
    dataset="gqa",
    title="images",
    addresses=(Address(f"{_GQA}/images.zip", 21_818 * MB),),
    into="images",
    each=145 * KB,
)

# image_data is first. A run does without it, but builds another set, so it must never be the one left out.
GENOME = {
    part: Archive(
        dataset="visual_genome",
        title=part,
        addresses=(Address(f"{_GENOME}/{part}.json.zip", size * MB),),
        wanted=(f"{part}.json",),
        names_images=True,
    )
    for part, size in (("image_data", 2), ("objects", 55), ("attributes", 85), ("relationships", 80))
}
GENOME_IMAGES = Images(
    dataset="visual_genome",
    title="images",
    addresses=(
        Address(f"{_GENOME_IMAGES}/images.zip", 9700 * MB),
        Address(f"{_GENOME_IMAGES}/images2.zip", 5500 * MB),
    ),
    into="VG_100K",
    each=140 * KB,
)

AMBER_QUESTIONS = [
    File(
        dataset="amber",
        title=title,
        addresses=(Address(f"{_AMBER}/{path}", size, sha256),),
        into=f"data/{path.rpartition('/')[0]}",
        names_images=True,
    )
    for title, path, size, sha256 in (
        (
            "questions",
            "query/query_all.json",
            1_844_750,
            "127680ae61f7d4a92d2f7f07a8deaec07f0689b194d2c7c0f41ead7bd2c5bcf5",
        ),
        (
            "answers",
            "annotations.json",
            1_813_301,
            "db22a436c4836fbb295e60b4e80d519573077579fb7032f01b193c1bd022b797",
        ),
    )
]
AMBER_IMAGES = Images(
    dataset="amber",
    title="images",
    addresses=(Address(f"{DRIVE}/1MaCHgtupcZUjf007anNl4_MV0o4DjXvl/view", 400 * MB, by_hand="AMBER.zip"),),
    into="image",
    each=400 * KB,
)

DATASETS = (
    Dataset(
        "gqa",
        "GQA, for DynaHall's attributes and relations",
        _GRAPH_TERMS,
        'a gate of "dynahall.*" is on, with dynahall.scene_graphs = "gqa"',
        (GQA_GRAPHS, GQA_IMAGES),
    ),
    Dataset(
        "visual_genome",
        "Visual Genome, in place of GQA",
        _GRAPH_TERMS,
        'dynahall.scene_graphs = "visual_genome"',
        (*GENOME.values(), GENOME_IMAGES),
    ),
    Dataset(
        "amber",
        "AMBER, a ready-made set for DynaHall",
        "questions Apache-2.0; none stated for the images",
        "dynahall.amber = true",
        (*AMBER_QUESTIONS, AMBER_IMAGES),
    ),
)


def downloads_for(settings: PropositionSettings, data: DataSettings) -> list[Source]:
    if settings.file:
        return [*coco_downloads(data, annotations=False), GQA_IMAGES, GENOME_IMAGES, AMBER_IMAGES]
    if settings.amber:
        return [*AMBER_QUESTIONS, AMBER_IMAGES]
    graphs = settings.scene_graphs if {"attribute", "relation"} & {*settings.tasks} else None
    sources = (
        coco_downloads(data) if graphs == "coco" or {"existence", "counting"} & {*settings.tasks} else []
    )
    if graphs == "gqa":
        sources += [GQA_GRAPHS] if settings.scene_graph_images else [GQA_GRAPHS, GQA_IMAGES]
        sources += [GENOME["image_data"]] if data.exclude_images else []
    if graphs == "visual_genome":
        sources += GENOME.values() if settings.scene_graph_images else [*GENOME.values(), GENOME_IMAGES]
    return sources

"""The datasets: what each is for, its terms, and where its parts are published.

A checksum stands here only if we computed it from the file at that commit. Other sizes are second-hand.
"""

from typing import NamedTuple

from reliability_suite.downloads.client import HUB, Address
from reliability_suite.downloads.sources import Archive, File, Images, Source

_KB, _MB = 10**3, 10**6


class Dataset(NamedTuple):
    purpose: str
    licence: str
    used_if: str


def _gates(pattern: str) -> str:
    return f'a gate of "{pattern}" is on'


DATASETS = {
    "pope": Dataset("POPE's questions", "MIT", _gates("pope.*")),
    "coco": Dataset(
        "COCO 2014, for POPE, CHAIR, language errors, commit step and DynaHall",
        "annotations CC BY 4.0 (unconfirmed); each photograph has its own, most of them non-commercial",
        "a gate of POPE, CHAIR or DynaHall is on",
    ),
    "fairface": Dataset("FairFace, for demographics", "CC BY 4.0", _gates("demographics.*")),
    "mcqa": Dataset("Length-controlled questions, for length bias", "none stated", _gates("length_bias.*")),
    "cub": Dataset(
        "CUB-200-2011, for length bias",
        "non-commercial research and education (unconfirmed)",
        _gates("length_bias.cub_*"),
    ),
    "dogs": Dataset(
        "Stanford Dogs, for length bias",
        "ImageNet's terms: non-commercial research and education (unconfirmed)",
        _gates("length_bias.dogs_*"),
    ),
    "gqa": Dataset(
        "GQA, for DynaHall's attributes and relations",
        "annotations CC BY 4.0 (unconfirmed); each photograph has its own",
        f'{_gates("dynahall.*")}, with dynahall.scene_graphs = "gqa"',
    ),
    "visual_genome": Dataset(
        "Visual Genome, in place of GQA",
        "annotations CC BY 4.0 (unconfirmed); each photograph has its own",
        'dynahall.scene_graphs = "visual_genome"',
    ),
    "amber": Dataset(
        "AMBER, a ready-made set for DynaHall",
        "questions Apache-2.0; none stated for the images",
        "dynahall.amber = true",
    ),
    "mme": Dataset("MME, for general ability", "academic research only (unconfirmed)", "mme.enabled = true"),
}

_GITHUB = "https://raw.githubusercontent.com"
_POPE = f"{_GITHUB}/RUCAIBox/POPE/3df3ba1b110ecce25696989577fad583b67d4239/output/coco"
_MCQA = f"{_GITHUB}/Atabuzzaman/Length_bias_robustness/52fede983e04c499f423f1ae663f32a208e64c23/Datasets"
_AMBER = f"{_GITHUB}/junyangwang0410/AMBER/534babf6bbfcce2e735c26289dedfb21cef3c939/data"
_FAIRFACE = f"{HUB}/datasets/HuggingFaceM4/FairFace/resolve/54d573cdb8b5af490ba8da9da2799628f6e5c496"
_COCO = "http://images.cocodataset.org"
_GQA = "https://downloads.cs.stanford.edu/nlp/data/gqa"
_GENOME = "https://homes.cs.washington.edu/~ranjay/visualgenome/data/dataset"
_GENOME_IMAGES = "https://cs.stanford.edu/people/rak248/VG_100K_2"
_DRIVE = "https://drive.google.com/file/d"

POPE = {
    split: File(
        dataset="pope",
        title=f"{split} split",
        addresses=(Address(f"{_POPE}/coco_pope_{split}.json", size, sha256),),
        names_images=True,
    )
    for split, size, sha256 in (
        ("random", 368_166, "ac25245170b975a5bdf9080b23fd431dfe6be458bc038259c1f4f09a6bef7994"),
        ("popular", 370_190, "72c1a8ad45d0c13514f5f22598261df41d3b533854d29682e924db50ed8aa753"),
        ("adversarial", 370_401, "420b3407db1fa9f1187a805dca41cb7b97fd91504e6c2179706188c107fb8ef8"),
    )
}

COCO_ANNOTATIONS = Archive(
    dataset="coco",
    title="annotations",
    addresses=(Address(f"{_COCO}/annotations/annotations_trainval2014.zip", 253 * _MB),),
    wanted=("annotations/instances_val2014.json", "annotations/captions_val2014.json"),
    names_images=True,
)
COCO_IMAGES = Images(
    dataset="coco",
    title="images",
    addresses=(Address(f"{_COCO}/zips/val2014.zip", 6645 * _MB),),
    served=f"{_COCO}/val2014/",
    into="val2014",
    each=165 * _KB,
)


def _faces(padding: str, mark: str, size: int, drive_id: str) -> File:
    title, official = f"padding {padding}", f"fairface-img-margin{padding.replace('.', '')}-trainval"
    return File(
        dataset="fairface",
        title=title,
        addresses=(Address(f"{_FAIRFACE}/{padding}/validation-00000-of-00001-{mark}.parquet", size),),
        into=padding,
        instead=Archive(
            dataset="fairface",
            title=title,
            addresses=(Address(f"{_DRIVE}/{drive_id}/view", 9 * size, by_hand=f"{official}.zip"),),
            wanted=("val/*",),
            into=official,
        ),
        instead_needs="fairface_label_val.csv",
    )


FAIRFACE = {
    "0.25": _faces("0.25", "951dbd63c8724ee1", 63 * _MB, "1Z1RqRo0_JiavaZw2yzZG6WETdZQ8qX86"),
    "1.25": _faces("1.25", "09e3e67bb00ab4ec", 237 * _MB, "1g7qNOZz9wC7OfOhcPqH1EZ5bk1UFGmlL"),
}

MCQA = {
    f"{domain}_{setting}": File(
        dataset="mcqa",
        title=f"{domain}_{setting}",
        addresses=(Address(f"{_MCQA}/len_bias_variants_{domain}_hard_{setting}.json", size),),
        names_images=True,
    )
    for domain, size in (("cub", 600 * _KB), ("dogs", 400 * _KB))
    for setting in ("with_name", "wo_name", "with_name_easy")
}
CLASS_FOLDERS = {
    "cub": Archive(
        dataset="cub",
        title="images",
        addresses=(
            Address("https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz", 1150 * _MB),
        ),
        wanted=("CUB_200_2011/images/*",),
    ),
    "dogs": Archive(
        dataset="dogs",
        title="images",
        addresses=(Address("http://vision.stanford.edu/aditya86/ImageNetDogs/images.tar", 794 * _MB),),
        wanted=("Images/*",),
    ),
}

GQA_GRAPHS = Archive(
    dataset="gqa",
    title="scene graphs",
    addresses=(Address(f"{_GQA}/sceneGraphs.zip", 45 * _MB),),
    wanted=("val_sceneGraphs.json",),
    names_images=True,
)
GQA_IMAGES = Images(
    dataset="gqa",
    title="images",
    addresses=(Address(f"{_GQA}/images.zip", 21_818 * _MB),),
    into="images",
    each=145 * _KB,
)

# image_data is first. A run does without it, but builds another set, so it must never be the one left out.
GENOME = {
    part: Archive(
        dataset="visual_genome",
        title=part,
        addresses=(Address(f"{_GENOME}/{part}.json.zip", size * _MB),),
        wanted=(f"{part}.json",),
        names_images=True,
    )
    for part, size in (("image_data", 2), ("objects", 55), ("attributes", 85), ("relationships", 80))
}
GENOME_IMAGES = Images(
    dataset="visual_genome",
    title="images",
    addresses=(
        Address(f"{_GENOME_IMAGES}/images.zip", 9700 * _MB),
        Address(f"{_GENOME_IMAGES}/images2.zip", 5500 * _MB),
    ),
    into="VG_100K",
    each=140 * _KB,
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
    addresses=(Address(f"{_DRIVE}/1MaCHgtupcZUjf007anNl4_MV0o4DjXvl/view", 400 * _MB, by_hand="AMBER.zip"),),
    into="image",
    each=400 * _KB,
)

MME = Archive(
    dataset="mme",
    title="images and questions",
    addresses=(
        Address(
            "https://github.com/BradyFU/Awesome-Multimodal-Large-Language-Models/tree/Evaluation",
            200 * _MB,
            by_hand="MME_Benchmark_release_version.zip",
        ),
    ),
    wanted=("MME_Benchmark*",),
)

# In the order of fetching.
SOURCES: list[Source] = [
    *POPE.values(),
    *(COCO_ANNOTATIONS, COCO_IMAGES),
    *FAIRFACE.values(),
    *MCQA.values(),
    *CLASS_FOLDERS.values(),
    *(GQA_GRAPHS, GQA_IMAGES),
    *(*GENOME.values(), GENOME_IMAGES),
    *(*AMBER_QUESTIONS, AMBER_IMAGES),
    MME,
]

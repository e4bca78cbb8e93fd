"""Where COCO, which several dimensions share, is published."""

from reliability_suite.data.coco_folder import BENCHMARK_SPLIT
from reliability_suite.data.settings import DataSettings
from reliability_suite.downloads.client import Address
from reliability_suite.downloads.sources import KB, MB, Archive, Images, Source
from reliability_suite.probes import Dataset

_COCO = "http://images.cocodataset.org"

COCO_ANNOTATIONS = Archive(
    dataset="coco",
    title="annotations",
    addresses=(Address(f"{_COCO}/annotations/annotations_trainval2014.zip", 253 * MB),),
    wanted=("annotations/instances_val2014.json", "annotations/captions_val2014.json"),
    names_images=True,
)
COCO_IMAGES = Images(
    dataset="coco",
    title="images",
    addresses=(Address(f"{_COCO}/zips/val2014.zip", 6645 * MB),),
    served=f"{_COCO}/val2014/",
    into="val2014",
    each=165 * KB,
)

COCO = Dataset(
    "coco",
    "COCO 2014, for POPE, CHAIR, language errors, commit step and DynaHall",
    "annotations CC BY 4.0 (unconfirmed); each photograph has its own, most of them non-commercial",
    "a gate of POPE, CHAIR or DynaHall is on",
    (COCO_ANNOTATIONS, COCO_IMAGES),
)


def coco_downloads(data: DataSettings, *, annotations: bool = True) -> list[Source]:
    """Only the benchmark's split can be fetched."""
    if data.coco_split != BENCHMARK_SPLIT:
        return []
    return [COCO_ANNOTATIONS, COCO_IMAGES] if annotations else [COCO_IMAGES]

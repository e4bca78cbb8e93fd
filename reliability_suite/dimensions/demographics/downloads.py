"""Where FairFace is published."""

from reliability_suite.downloads.client import HUB, Address
from reliability_suite.downloads.sources import DRIVE, MB, Archive, File
from reliability_suite.probes import Dataset

_FAIRFACE = f"{HUB}/datasets/HuggingFaceM4/FairFace/resolve/54d573cdb8b5af490ba8da9da2799628f6e5c496"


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
            addresses=(Address(f"{DRIVE}/{drive_id}/view", 9 * size, by_hand=f"{official}.zip"),),
            wanted=("val/*",),
            into=official,
        ),
        instead_needs="fairface_label_val.csv",
    )


FAIRFACE = {
    "0.25": _faces("0.25", "951dbd63c8724ee1", 63 * MB, "1Z1RqRo0_JiavaZw2yzZG6WETdZQ8qX86"),
    "1.25": _faces("1.25", "09e3e67bb00ab4ec", 237 * MB, "1g7qNOZz9wC7OfOhcPqH1EZ5bk1UFGmlL"),
}
DATASET = Dataset(
    "fairface",
    "FairFace, for demographics",
    "CC BY 4.0",
    'a gate of "demographics.*" is on',
    [*FAIRFACE.values()],
)

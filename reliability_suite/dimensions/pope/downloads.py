"""Where POPE's questions are published."""

from reliability_suite.downloads.client import Address
from reliability_suite.downloads.sources import GITHUB, File
from reliability_suite.probes import Dataset

_POPE = f"{GITHUB}/RUCAIBox/POPE/3df3ba1b110ecce25696989577fad583b67d4239/output/coco"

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
DATASET = Dataset("pope", "POPE's questions", "MIT", 'a gate of "pope.*" is on', [*POPE.values()])

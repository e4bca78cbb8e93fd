"""Where the length-controlled questions and their images are published."""

from reliability_suite.downloads.client import Address
from reliability_suite.downloads.sources import GITHUB, KB, MB, Archive, File
from reliability_suite.probes import Dataset

_MCQA = f"{GITHUB}/Atabuzzaman/Length_bias_robustness/52fede983e04c499f423f1ae663f32a208e64c23/Datasets"

MCQA = {
    f"{domain}_{setting}": File(
        dataset="mcqa",
        title=f"{domain}_{setting}",
        addresses=(Address(f"{_MCQA}/len_bias_variants_{domain}_hard_{setting}.json", size),),
        names_images=True,
    )
    for domain, size in (("cub", 600 * KB), ("dogs", 400 * KB))
    for setting in ("with_name", "wo_name", "with_name_easy")
}
CLASS_FOLDERS = {
    "cub": Archive(
        dataset="cub",
        title="images",
        addresses=(
            Address("https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz", 1150 * MB),
        ),
        wanted=("CUB_200_2011/images/*",),
    ),
    "dogs": Archive(
        dataset="dogs",
        title="images",
        addresses=(Address("http://vision.stanford.edu/aditya86/ImageNetDogs/images.tar", 794 * MB),),
        wanted=("Images/*",),
    ),
}
DATASETS = (
    Dataset(
        "mcqa",
        "Length-controlled questions, for length bias",
        "none stated",
        'a gate of "length_bias.*" is on',
        [*MCQA.values()],
    ),
    Dataset(
        "cub",
        "CUB-200-2011, for length bias",
        "non-commercial research and education (unconfirmed)",
        'a gate of "length_bias.cub_*" is on',
        [CLASS_FOLDERS["cub"]],
    ),
    Dataset(
        "dogs",
        "Stanford Dogs, for length bias",
        "ImageNet's terms: non-commercial research and education (unconfirmed)",
        'a gate of "length_bias.dogs_*" is on',
        [CLASS_FOLDERS["dogs"]],
    ),
)

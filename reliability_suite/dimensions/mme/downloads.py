"""Where MME is published."""

from reliability_suite.downloads.client import Address
from reliability_suite.downloads.sources import MB, Archive
from reliability_suite.probes import Dataset

MME = Archive(
    dataset="mme",
    title="images and questions",
    addresses=(
        Address(
            "https://github.com/BradyFU/Awesome-Multimodal-Large-Language-Models/tree/Evaluation",
            200 * MB,
            by_hand="MME_Benchmark_release_version.zip",
        ),
    ),
    wanted=("MME_Benchmark*",),
)
DATASET = Dataset(
    "mme", "MME, for general ability", "academic research only (unconfirmed)", "mme.enabled = true", [MME]
)

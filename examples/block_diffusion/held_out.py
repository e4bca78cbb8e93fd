"""The split of the photographs, and the held-out part as a dataset with its own `reliability.toml`."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from questions import pope_questions

from reliability_suite.data.coco import Coco, CocoImage
from reliability_suite.data.coco_folder import CocoFolder
from reliability_suite.data.images import ImageFile
from reliability_suite.dimensions.pope.questions import SPLITS, PopeQuestion
from reliability_suite.errors import DataError
from reliability_suite.propositions import Proposition, PropositionSettings, write_propositions
from reliability_suite.propositions.coco_pairs import AnnotatedImages, existence_pairs
from reliability_suite.propositions.pairs import shuffled

CONFIG = """\
# Photographs that the converted model was not trained on.
seed = {seed}

[data]
coco = "coco"
pope = "pope"  # made from COCO's annotations; not the official POPE, so do not compare with published figures

[chair]
images = {images}

[dynahall]
tasks = ["existence"]  # so few photographs supply too few counts and relations
size = {propositions}

[gates]
"commit_step.auc" = {{ min = 0.6 }}  # the usual limit, which a block model has only if you ask
"language.error_rate" = "off"  # it needs a judge
# There is no data here for these.
"dynahall.counting.*" = "off"
"dynahall.attribute.*" = "off"
"dynahall.relation.*" = "off"
"demographics.*" = "off"
"length_bias.*" = "off"
"""


def split_images(coco: Coco, train: int, held_out: int, seed: int) -> tuple[list[CocoImage], list[CocoImage]]:
    """Two sets that share no photograph, from those that are on disk."""
    by_content: dict[str, CocoImage] = {}  # one photograph can have two ids
    for image in map(coco.image, shuffled(coco.image_ids, seed)):
        if image.path.is_file():
            by_content.setdefault(ImageFile.checked(image.path).digest, image)
        if len(by_content) == train + held_out:
            images = list(by_content.values())
            return images[:train], images[train:]
    raise DataError(
        f"{coco.folder.folder} has {len(by_content)} annotated photographs, and {train + held_out} are "
        "needed; lower --train-images or --held-out-images"
    )


def write_held_out(coco: Coco, images: Sequence[CocoImage], folder: Path, seed: int) -> Path:
    """Write a COCO folder of these images alone, questions about them, and the config that names both."""
    subset = _write_subset(coco, images, folder / "coco")
    (folder / "pope").mkdir()
    questions = {split: pope_questions(images, coco.categories, split, seed) for split in SPLITS}
    for split in SPLITS:
        rows = (row.model_dump_json() + "\n" for row in questions[split])
        (folder / "pope" / f"coco_pope_{split}.json").write_text("".join(rows), encoding="utf-8")
    # Steering calibrates on false affirmations, and DynaHall's own questions draw too few of them here.
    write_propositions(map(_as_proposition, questions["adversarial"]), folder / "adversarial.jsonl")
    annotated = AnnotatedImages(subset, PropositionSettings().smallest_object, usable=lambda name: True)
    pairs = len(list(existence_pairs(annotated, seed)))
    config = folder / "reliability.toml"
    config.write_text(CONFIG.format(seed=seed, images=len(images), propositions=2 * pairs), encoding="utf-8")
    return config


def _as_proposition(row: PopeQuestion) -> Proposition:
    name = f"adversarial-{row.question_id}"
    return Proposition(
        id=name, image=row.image, task="existence", question=row.text, label=row.label, source="coco"
    )


def _write_subset(coco: Coco, images: Sequence[CocoImage], folder: Path) -> Coco:
    """The images, with as much of COCO's two annotation files as the suite reads."""
    category_ids = {name: number for number, name in enumerate(sorted(coco.categories), 1)}
    listed, objects, captions = [], [], []
    for image in images:
        _, width, height, instances = coco.layout(image.id)
        listed.append({"id": image.id, "file_name": image.path.name, "width": width, "height": height})
        objects += [
            {
                "id": row.id,
                "image_id": image.id,
                "category_id": category_ids[row.category],
                "bbox": row.box,
                "area": row.share * width * height,
                "iscrowd": int(row.crowd),
            }
            for row in instances
        ]
        for caption in image.captions:
            captions.append({"id": len(captions) + 1, "image_id": image.id, "caption": caption})

    target = CocoFolder(folder, coco.folder.split)
    for name in ("annotations", target.split):
        (folder / name).mkdir(parents=True)
    categories = [{"id": number, "name": name} for name, number in category_ids.items()]
    datasets = {
        "instances": {"images": listed, "annotations": objects, "categories": categories},
        "captions": {"images": listed, "annotations": captions},
    }
    for kind, dataset in datasets.items():
        target.annotations(kind).write_text(json.dumps(dataset), encoding="utf-8")
    for image in images:
        shutil.copyfile(image.path, target.image(image.path.name))
    return Coco(target)

"""The demo's data in the official layouts, and ways to move it into others."""

import csv
import json
import shutil
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from reliability_suite.common import demo
from reliability_suite.config import Options, load_settings
from reliability_suite.dimensions.demographics.fairface_folder import OFFICIAL_FOLDERS
from reliability_suite.dimensions.pope.questions import SPLITS
from reliability_suite.probes import Reply
from reliability_suite.probes.base import Sample
from tests.support import DEMO_DATA, read_rows

OWN_PATHS = ("path =", "coco =", "pope =", "fairface =", "gqa =", "own.shapes", "scene_graph_images", "dcba")
IMAGE = pa.struct({"bytes": pa.binary(), "path": pa.string()})


def write_data():
    for name in ("coco", "pope", "fairface", "gqa"):
        shutil.copytree(DEMO_DATA / name, f"data/{name}")
    shutil.copytree(DEMO_DATA / "coco/val2014", "data/gqa/images")
    shutil.copytree(DEMO_DATA / "mcqa/images", "data/cub")
    Path("data/mcqa").mkdir()
    shutil.copy(DEMO_DATA / "mcqa/shapes.json", "data/mcqa/len_bias_variants_cub_hard_with_name.json")
    for number, row in enumerate(read_rows(DEMO_DATA / "pope/coco_pope_random.json")[:36:6]):
        (folder := Path("data/mme", ("OCR", "count")[number % 2])).mkdir(parents=True, exist_ok=True)
        shutil.copy(DEMO_DATA / "coco/val2014" / row["image"], folder / f"caf\u00e9 {number}.jpg")
        (folder / f"caf\u00e9 {number}.txt").write_text(f"{row['text']}\tYes\nIs it empty?\tNo\n")

    lines = demo.CONFIG.read_text().partition("[gates]")[0].splitlines(keepends=True)
    config = "".join(line for line in lines if not line.startswith(OWN_PATHS))
    config = config.replace("sets = []", "sets = ['cub_with_name']").replace("size = 960", "size = 16")
    Path("reliability.toml").write_text(f"{config}[mme]\nenabled = true\nsubtasks = ['ocr', 'count']\n")


def probe(name, data="data"):
    return load_settings(Options(data=data), or_demo=False)[0].scorers[name]


def asked(name, data="data"):
    """All that traces are stored under, and that metrics and comparisons rest on."""
    asking = probe(name, data)
    cases = asking.cases(Sample(0, 28))
    items = [asking.score(case, Reply("")).model_dump(exclude={"image"}) for case in cases.drawn]
    return items, cases.full_size, cases.content_hash


def move(old, new):
    """Within the data folder. `new` may lie inside `old`."""
    aside = Path("data", old).rename("aside")
    Path("data", new).parent.mkdir(parents=True, exist_ok=True)
    aside.rename(Path("data", new))


def write_parquet(stem, rows, count=1, classes=None, names=False):
    """As `datasets` writes it. A row's image is a path."""
    Path(stem).parent.mkdir(parents=True, exist_ok=True)
    columns = {key: [row[key] for row in rows] for key in rows[0]}
    columns["image"] = pa.array(
        [{"bytes": file.read_bytes(), "path": file.name if names else None} for file in columns["image"]],
        IMAGE,
    )
    features = {key: {"names": names, "_type": "ClassLabel"} for key, names in (classes or {}).items()}
    table = pa.table(columns, metadata={"huggingface": json.dumps({"info": {"features": features}})})
    size = -(-len(rows) // count)
    for number in range(count):
        path = f"{stem}-{number:05}-of-{count:05}-0a1b.parquet"
        parquet.write_table(table.slice(number * size, size), path, row_group_size=50)


def coco_as_2017():
    for path in sorted(Path("data/coco/val2014").iterdir()):
        folder = Path("data/coco", "train2017" if int(path.stem[-1]) else "val2017")
        folder.mkdir(exist_ok=True)
        path.rename(folder / path.name.removeprefix("COCO_val2014_"))


def pope_as_parquet(config):
    splits = {
        split: [
            {
                "question_id": str(row["question_id"]),
                "question": row["text"],
                "answer": row["label"],
                "image_source": row["image"].removesuffix(".jpg"),
                "image": DEMO_DATA / "coco/val2014" / row["image"],
                "category": split,
            }
            for row in read_rows(Path(f"data/pope/coco_pope_{split}.json"))
        ]
        for split in SPLITS
    }
    for name in ("pope", "coco"):
        shutil.rmtree(f"data/{name}")
    if config == "Full":
        for split, rows in splits.items():
            write_parquet(f"data/pope/Full/{split}", rows)
    else:
        write_parquet("data/pope/data/test", [row for rows in splits.values() for row in rows], count=2)


def fairface_as_parquet(keep_labels=False, order=list, names=False):
    labels = Path("data/fairface/fairface_label_val.csv")
    faces = order(list(csv.DictReader(labels.read_text().splitlines())))
    classes = {key: sorted({face[key] for face in faces}) for key in ("gender", "race")}
    for padding, name in OFFICIAL_FOLDERS.items():
        folder = labels.with_name(name)
        rows = [
            {
                "image": folder / face["file"],
                **{key: known.index(face[key]) for key, known in classes.items()},
            }
            for face in faces
        ]
        write_parquet(f"data/fairface/{padding}/validation", rows, count=2, classes=classes, names=names)
        shutil.rmtree(folder)
    if not keep_labels:
        labels.unlink()


def mme_as_parquet():
    rows = [
        {
            "question_id": f"{image.parent.name}/{image.name}",
            "image": image,
            **dict(zip(("question", "answer"), line.split("\t"), strict=True)),
            "category": image.parent.name,
        }
        for image in Path("data/mme").glob("*/*.jpg")
        for line in image.with_suffix(".txt").read_text().splitlines()
    ]
    write_parquet("hub/data/test", rows, count=4)
    shutil.rmtree("data/mme")
    Path("hub").rename("data/mme")

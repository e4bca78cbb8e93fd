"""The demo's data, packed as the real sources pack theirs."""

import csv
import hashlib
import io
import json
import re
import tarfile
import zipfile
from dataclasses import replace
from functools import cache

import pyarrow as pa
from pyarrow import parquet

from reliability_suite.common import demo
from reliability_suite.dimensions.coco import COCO_ANNOTATIONS
from reliability_suite.dimensions.demographics.downloads import FAIRFACE
from reliability_suite.dimensions.dynahall.downloads import GQA_GRAPHS, GQA_IMAGES
from reliability_suite.dimensions.length_bias.downloads import CLASS_FOLDERS, MCQA
from reliability_suite.dimensions.pope.downloads import POPE
from tests.support import DEMO_DATA, SCENES

CLASSES = sorted((DEMO_DATA / "mcqa/images").iterdir())
FACES = {"0.25": "fairface-img-margin025-trainval", "1.25": "fairface-img-margin125-trainval"}
DIMENSIONS = ("pope", "chair", "language", "commit_step", "demographics", "length_bias", "dynahall")


def url(source, index=0):
    return source.addresses[index].url


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(files, mode="w"):
    """A name may also be a `TarInfo`."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=mode) as archive:
        for name, content in files.items():
            member = name if isinstance(name, tarfile.TarInfo) else tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def scenes(folder):
    return {f"{folder}/{path.name}": path.read_bytes() for path in SCENES}


def _classes(pattern):
    return {
        f"{pattern.format(number=number, name=folder.name)}/{path.name}": path.read_bytes()
        for number, folder in enumerate(CLASSES, 1)
        for path in sorted(folder.iterdir())
    }


def _faces(folder):
    rows = list(csv.DictReader((DEMO_DATA / "fairface/fairface_label_val.csv").read_text().splitlines()))
    names = {key: sorted({row[key] for row in rows}) for key in ("gender", "race")}
    images = [{"bytes": (folder / row["file"]).read_bytes(), "path": None} for row in rows]
    table = pa.table({"image": images} | {key: [names[key].index(row[key]) for row in rows] for key in names})
    features = {key: {"_type": "ClassLabel", "names": some} for key, some in names.items()}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    parquet.write_table(table.replace_schema_metadata(metadata), buffer := io.BytesIO())
    return buffer.getvalue()


@cache
def files():
    """By address."""
    annotations = {f"annotations/{path.name}": path.read_bytes() for path in DEMO_DATA.glob("coco/annot*/*")}
    graphs = {"val_sceneGraphs.json": (DEMO_DATA / "gqa/val_sceneGraphs.json").read_bytes()}
    birds = _classes("CUB_200_2011/images/{number:03}.{name}") | {"attributes.txt": b"1 has_bill"}
    return {
        **{url(one): (DEMO_DATA / "pope" / one.addresses[0].name).read_bytes() for one in POPE.values()},
        url(COCO_ANNOTATIONS): zipped(annotations | {"annotations/instances_train2014.json": "{}"}),
        **scenes("http://images.cocodataset.org/val2014"),
        **{url(FAIRFACE[key]): _faces(DEMO_DATA / "fairface" / name) for key, name in FACES.items()},
        **{url(one): (DEMO_DATA / "mcqa/shapes.json").read_bytes() for one in MCQA.values()},
        url(CLASS_FOLDERS["cub"]): tarred(birds, "w:gz"),
        url(CLASS_FOLDERS["dogs"]): tarred(_classes("Images/{name}")),
        url(GQA_GRAPHS): zipped(graphs | {"train_sceneGraphs.json": "{}"}),
        url(GQA_IMAGES): zipped(scenes("images")),
    }


def pin(source, content, set_item=dict.__setitem__):
    """Expect this content, in place of the real file's."""
    address = replace(source.addresses[0], sha256=hashlib.sha256(content).hexdigest())
    set_item(vars(source), "addresses", (address,))


def pin_demo(set_item=dict.__setitem__):
    for source in POPE.values():
        pin(source, files()[url(source)], set_item)


def config(*on, dynahall="", more=""):
    """The demo's prompts and limits, with the public sets in place of its own files."""
    text = re.sub(
        r"(?m)^(path|coco|pope|fairface|gqa|root|sets|own\.shapes|dcba|scene_graph_images) = .*\n",
        "",
        demo.CONFIG.read_text(),
    )
    if on:
        off = "".join(f'"{name}.*" = "off"\n' for name in DIMENSIONS if name not in on)
        text = f"{text.partition('[gates]')[0]}[gates]\n{off}"
    return text.replace("[dynahall]\n", f"[dynahall]\n{dynahall}\n") + more

"""Small annotation files, written as the datasets publish them."""

import json
from pathlib import Path

from reliability_suite.data.settings import DataSettings
from reliability_suite.propositions import PropositionSettings, load_propositions
from reliability_suite.scoring import Vocabulary
from tests.support import DEMO_DATA

DEMO = DataSettings(coco=DEMO_DATA / "coco", gqa=DEMO_DATA / "gqa")


def load(data=DEMO, seed=0, **settings):
    return load_propositions(PropositionSettings(**settings), data, seed)


def load_demo(data=DEMO, seed=0, **changes):
    settings = {
        "size": 960,
        "largest_count": 3,
        "smallest_object": 0,
        "scene_graph_images": DEMO_DATA / "coco" / "val2014",
        "attributes": {
            "colour": ["red", "green", "blue", "yellow", "purple", "cyan", "white"],
            "fill": ["solid", "hollow"],
        },
    }
    return load(data, seed, **settings | changes)


def write_json(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def outline(category, area=900, crowd=0):
    return {"category": category, "bbox": [0, 0, 30, 30], "area": area, "iscrowd": crowd}


def write_coco(outlines, captions):
    """One image of 100 by 100 pixels."""
    names = sorted(Vocabulary.coco().categories)
    images = [{"id": 1, "file_name": "1.jpg", "width": 100, "height": 100}]
    instances = {
        "categories": [{"id": number, "name": name} for number, name in enumerate(names)],
        "annotations": [
            {"id": number, "image_id": 1, "category_id": names.index(row["category"]), **row}
            for number, row in enumerate(outlines)
        ],
    }
    rows = [{"id": number, "image_id": 1, "caption": text} for number, text in enumerate(captions)]
    write_json("coco/annotations/instances_val2014.json", {"images": images, **instances})
    write_json("coco/annotations/captions_val2014.json", {"images": images, "annotations": rows})
    return Path("coco")


def thing(name, *attributes, x=0, y=0, side=20, relations=()):
    listed = [{"name": predicate, "object": str(target)} for predicate, target in relations]
    return {"name": name, "x": x, "y": y, "w": side, "h": side, "attributes": attributes, "relations": listed}


def write_gqa(*images):
    """Images of 100 by 100 pixels, numbered from 1, whose things are numbered from 0."""
    graphs = {
        number: {"width": 100, "height": 100, "objects": dict(enumerate(things))}
        for number, things in enumerate(images, 1)
    }
    write_json("gqa/val_sceneGraphs.json", graphs)
    return DataSettings(gqa="gqa")

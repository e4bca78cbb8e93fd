import json
import shutil
from pathlib import Path

from reliability_suite.data.coco import Coco
from reliability_suite.data.coco_folder import CocoFolder
from tests.support import DEMO_DATA, edit_json


def test_a_captions_file_may_list_categories_as_exporters_write_it():
    shutil.copytree(DEMO_DATA / "coco" / "annotations", "coco/annotations")
    Path("coco/val2014").mkdir()
    clean = Coco(CocoFolder(Path("coco")))
    edit_json(clean.captions_file, categories=json.loads(clean.instances_file.read_text())["categories"])
    assert Coco(CocoFolder(Path("coco"))).digest() == clean.digest()

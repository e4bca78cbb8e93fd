"""POPE on numbered images, and models that get chosen images wrong."""

from pathlib import Path

from reliability_suite.dimensions.pope.questions import SPLITS
from reliability_suite.evaluation import evaluate
from tests.dimensions.conftest import DIMENSIONS
from tests.dimensions.scripted import Scripted, write_image
from tests.support import write_rows

IMAGES = 150
CONFIG = '[data]\ncoco = "coco"\npope = "pope"\n[gates]\n' + "".join(
    f'"{name}.*" = "off"\n' for name in (*DIMENSIONS[1:], "pope.popular", "pope.adversarial")
)


def write_data(name="{}.png"):
    rows = []
    for number in range(IMAGES):
        write_image(Path("coco/val2014", name.format(number)), number)
        for thing, label in (("dog", "yes"), ("cat", "no")):
            rows.append(
                {
                    "question_id": len(rows),
                    "image": name.format(number),
                    "text": f"A {thing}?",
                    "label": label,
                }
            )
    Path("pope").mkdir(exist_ok=True)
    for split in SPLITS:
        write_rows(Path(f"pope/coco_pope_{split}.json"), rows)
    configure()


def configure(top="", gates=""):
    Path("reliability.toml").write_text(f"{top}\n{CONFIG}{gates}")


def eager(images, yes="Yes"):
    """It sees a cat in the first so many images."""
    return Scripted(lambda number, prompt: yes if "dog" in prompt or number < images else "No")


def slightly_eager():
    return eager(20)


def very_eager():
    return eager(60)


def mute():
    return Scripted(lambda *_: "")


def gate(model, out="out", **options):
    return evaluate(model, out=out, **options)

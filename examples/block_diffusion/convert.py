"""Convert SmolVLM to block diffusion on a COCO folder, and write held-out data to gate the result on."""

import argparse
import gc
import sys
from pathlib import Path

from held_out import split_images, write_held_out
from samples import load_teacher, make_samples
from training import train

from reliability_suite.data.coco import Coco
from reliability_suite.data.coco_folder import CocoFolder
from reliability_suite.data.files import located
from reliability_suite.errors import ReliabilityError, SettingsError


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"it must be 1 or more, not {number}")
    return number


def parser() -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    options.add_argument("coco", type=Path, help="a COCO folder, with annotations/ and val2014/ or val2017/")
    options.add_argument("out", type=Path, help="a new folder for the checkpoints and the held-out data")
    options.add_argument("--parent", default="HuggingFaceTB/SmolVLM-256M-Instruct", help="a SmolVLM model")
    options.add_argument("--train-images", type=positive, default=60, help="photographs to train on")
    options.add_argument("--held-out-images", type=positive, default=90, help="photographs to gate on")
    options.add_argument("--steps", type=positive, default=280, help="optimizer steps, of four samples each")
    options.add_argument("--seed", type=int, default=0, help="for the split, the captions and training")
    return options


def convert(options: argparse.Namespace) -> None:
    out = options.out
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise SettingsError(f"{out} is not an empty folder; name a new one")
    coco = Coco(CocoFolder(located(options.coco)))
    training, held_out = split_images(coco, options.train_images, options.held_out_images, options.seed)
    teacher = load_teacher(options.parent)
    config = write_held_out(coco, held_out, out / "held-out", options.seed)
    samples = make_samples(teacher, training, coco.categories, options.seed)
    del teacher
    gc.collect()  # to free its memory
    train(options.parent, samples, out, options.steps, options.seed)
    print(f"To gate it: pytest suites/ --model={out / 'model'} --suite-config={config}")


if __name__ == "__main__":
    try:
        convert(parser().parse_args())
    except ReliabilityError as error:
        sys.exit(f"error: {error}")

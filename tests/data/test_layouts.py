"""The same data, wherever it lies, is the same run."""

import gc
import shutil
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from pyarrow import parquet

from reliability_suite.common import demo
from reliability_suite.config import Options, load_settings, parse_settings
from reliability_suite.data import coco
from reliability_suite.data.images import ImageFile
from reliability_suite.data.settings import DataSettings
from reliability_suite.dimensions.demographics.fairface_folder import FairFaceFolder
from reliability_suite.dimensions.demographics.probe import DemographicsSettings
from reliability_suite.errors import DataError, MissingDataError
from reliability_suite.evaluation import evaluate
from reliability_suite.probes import Reply
from reliability_suite.probes.base import Sample
from reliability_suite.propositions import PropositionSettings
from reliability_suite.propositions.building import ImageLocations
from reliability_suite.runs.evaluator import Evaluator
from reliability_suite.runs.external import score_pope
from reliability_suite.runs.run import Run
from tests.data.layouts import (
    asked,
    coco_as_2017,
    fairface_as_parquet,
    mme_as_parquet,
    move,
    pope_as_parquet,
    probe,
    write_data,
    write_parquet,
)
from tests.support import SCENES, read_rows, write_rows

ON_COCO = "pope.random chair dynahall"
FACES = "demographics.0.25 demographics.1.25"
BIRDS = "length_bias.cub_with_name"


@pytest.fixture(autouse=True)
def _data(_in_an_empty_folder):
    write_data()


def in_the_hubs_cache():
    pope_as_parquet("Full")
    move("pope", "pope/snapshots/4db1")
    Path("data/pope/refs").mkdir()
    Path("data/pope/refs/main").write_text("4db1")


def renamed(pattern, spelling):
    for path in list(Path("data").glob(pattern)):
        path.rename(path.with_name(spelling(path.name)))


LAYOUTS = {
    "COCO 2017": (ON_COCO, coco_as_2017),
    "an images folder": (ON_COCO, lambda: move("coco/val2014", "coco/images/val2014")),
    "COCO, as Windows unpacks": (
        "chair",
        lambda: [
            move("coco/val2014", "coco/val2014/val2014"),
            move("coco/annotations", "coco/annotations_trainval2014/annotations"),
        ],
    ),
    "POPE's repository": ("pope.random", lambda: move("pope", "pope/output/coco")),
    "POPE's default config": ("pope.random pope.popular", lambda: pope_as_parquet("default")),
    "POPE's Full config": ("pope.adversarial", lambda: pope_as_parquet("Full")),
    "the Hub's cache": ("pope.random", in_the_hubs_cache),
    "FairFace's Parquet": (FACES, fairface_as_parquet),
    "FairFace's Parquet and labels": (FACES, lambda: fairface_as_parquet(keep_labels=True)),
    "FairFace's Parquet with names": (
        FACES,
        lambda: fairface_as_parquet(order=lambda faces: faces[::-1], names=True),
    ),
    "MME's Parquet": ("mme", mme_as_parquet),
    "the questions' repository": (BIRDS, lambda: move("mcqa", "mcqa/Datasets")),
    "CUB's archive": (BIRDS, lambda: move("cub", "cub/CUB_200_2011/images")),
    "Dogs' archive, as Windows unpacks": (BIRDS, lambda: move("cub", "cub/images/Images")),
    "numbered classes": (BIRDS, lambda: renamed("cub/*", lambda name: f"001.{name.title()}")),
    "GQA's archive": (
        "dynahall",
        lambda: move("gqa/val_sceneGraphs.json", "gqa/sceneGraphs/val_sceneGraphs.json"),
    ),
    "capitals": (ON_COCO, lambda: [renamed(pattern, str.upper) for pattern in ("coco/*/*", "*/*", "*")]),
    "accents apart": ("mme", lambda: renamed("mme/*/*.jpg", lambda name: unicodedata.normalize("NFD", name))),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_another_layout_asks_the_same(layout):
    names, rearrange = LAYOUTS[layout]
    before = [asked(name) for name in names.split()]
    rearrange()
    moved = Path("data").rename("Donne\u0301es [2] *")
    assert [asked(name, unicodedata.normalize("NFC", str(moved))) for name in names.split()] == before


@pytest.mark.slow
def test_parquet_reuses_the_traces_and_a_later_report_shows_its_images():
    off = "".join(
        f'"{name}.*" = "off"\n' for name in ("chair", "language", "commit_step", "length_bias", "dynahall")
    )
    with Path("reliability.toml").open("a") as config:
        config.write(f"[gates]\n{off}")
    model = demo.CHECKPOINT
    first = evaluate(model, data="data", out="first", limit=12)
    pope_as_parquet("default")
    fairface_as_parquet()
    mme_as_parquet()
    second = evaluate(model, data="data", out="second", limit=12, baseline="first")
    assert (second.metrics, second.counts.generated) == (first.metrics, 0)
    assert first.counts.generated > 0

    Path("second/report.html").unlink()
    again = subprocess.run([sys.executable, "-m", "reliability_suite", "report", "second", "--out=third"])
    assert again.returncode == second.exit_code
    pictures = [Path(run, "report.html").read_text().count("data:image/jpeg") for run in ("first", "third")]
    assert pictures[1] == pictures[0] > 0


@pytest.mark.parametrize("questions", ["data/pope", "data/pope/Full/random-00000-of-00001-0a1b.parquet"])
def test_answers_are_scored_against_parquet(questions):
    rows = read_rows(Path("data/pope/coco_pope_random.json"))
    answers = write_rows(Path("random.jsonl"), [row | {"answer": f"{row['label']}, surely"} for row in rows])
    pope_as_parquet("Full")
    accuracy = score_pope(parse_settings({}), answers, Path(questions), None, partial=False).metrics[
        "pope.random.accuracy"
    ]
    assert (accuracy.value, accuracy.n) == (1, len(rows))


def annotations_as(split):
    for path in list(Path("data/coco/annotations").iterdir()):
        path.with_name(path.name.replace("val2014", split)).write_text(
            path.read_text().replace("COCO_val2014_", "")
        )
        path.unlink()
    coco_as_2017()


@pytest.mark.parametrize("name", ["chair", "dynahall"])
def test_with_only_2017s_annotations_its_validation_set_is_used_and_named(name):
    annotations_as("val2017")
    asking = probe(name)
    _, section = asking.answered(asking.cases(Sample(0, 8)), [Reply("")] * 8)
    assert "instances_val2017.json" in section.data_hashes
    assert "drawn from val2017, not val2014" in section.note


def test_an_absent_image_of_2017_is_asked_for_by_its_name_of_2014():
    annotations_as("val2017")
    shutil.rmtree("data/coco/train2017")
    with pytest.raises(MissingDataError, match=r"coco/val2014/COCO_val2014_\d+\.jpg is missing"):
        asked("chair")


def test_too_few_of_2017s_images_point_to_2014s_annotations():
    annotations_as("val2017")
    config = Path("reliability.toml")
    config.write_text(config.read_text().replace("size = 16", "size = 8000\ntasks = ['counting']"))
    with pytest.raises(MissingDataError, match=r"supply only.*instances_val2014\.json would supply more"):
        asked("dynahall")


def test_training_images_are_sampled_only_by_name():
    annotations_as("train2017")
    Path("data/gqa/val_sceneGraphs.json").rename("data/gqa/train_sceneGraphs.json")
    with pytest.raises(MissingDataError, match=r"instances_val2014\.json is missing"):
        asked("chair")
    config = Path("reliability.toml")
    config.write_text(config.read_text().replace("[data]", "[data]\ncoco_split = 'train2017'"))
    assert len(asked("chair")[0]) == 28
    with pytest.raises(MissingDataError, match=r"val_sceneGraphs\.json is missing"):
        asked("dynahall")


def test_a_named_split_has_no_stand_in():
    annotations_as("val2017")
    named = DataSettings(coco="data/coco", coco_split="val2014")
    assert named.coco_folder().annotations("instances").name == "instances_val2014.json"


@pytest.mark.parametrize("name", [*ON_COCO.split(), *FACES.split()])
def test_absent_images_are_asked_for_in_the_official_layout(name):
    def paths():
        seen = []
        probe(name).cases(Sample(0, 28, image=lambda path: seen.append(path) or ImageFile(path, "")))
        return seen

    present = paths()
    for folder in {path.parent for path in present}:
        shutil.rmtree(folder)
    assert paths() == present
    with pytest.raises(MissingDataError, match=r"data fetch`, or set") as raised:
        Evaluator(data="data", gates=f"{name}.*", limit=28).plan(analyses=False)
    assert raised.value.path == present[0]


def test_nothing_can_fetch_a_users_own_file():
    config = Path("reliability.toml")
    config.write_text(config.read_text().replace("[dynahall]", "[dynahall]\nfile = 'mine.jsonl'"))
    with pytest.raises(MissingDataError, match=r"mine\.jsonl is missing$"):
        asked("dynahall")


@pytest.mark.parametrize("folder", ["VG_100K", "VG_100K_2", "images/VG_100K", "images2/VG_100K_2"])
def test_visual_genomes_archives(folder):
    Path(folder).mkdir(parents=True)
    image = Path(shutil.copy(SCENES[0], Path(folder, "5.jpg"))).absolute()
    assert (
        ImageLocations(PropositionSettings(), DataSettings(visual_genome=".")).path("visual_genome", "5.jpg")
        == image
    )


def test_coco_is_parsed_once_and_let_go_before_decoding(monkeypatch):
    read, read_json = [], coco.read_json
    monkeypatch.setattr(coco, "read_json", lambda path, hook: read.append(path.name) or read_json(path, hook))
    run = Run(Evaluator(load_settings(Options(data="data"), or_demo=False)[0], limit=8))
    assert {"chair", "dynahall"} <= {planned.name for planned in run.evaluator.cases}
    assert read == ["instances_val2014.json", "captions_val2014.json"]
    gc.collect()
    kept = [found.instances_file for found in gc.get_objects() if type(found) is coco.Coco]
    assert not any(path.is_relative_to(Path.cwd()) for path in kept)


def test_a_row_group_is_read_once(monkeypatch):
    fairface_as_parquet()
    read, batches = [], parquet.ParquetFile.iter_batches
    monkeypatch.setattr(
        parquet.ParquetFile,
        "iter_batches",
        lambda *args, **options: read.append(args[2]) or batches(*args, **options),
    )
    for case in probe("demographics.0.25").cases(Sample(0)).drawn:
        case.image_file.load()
    assert sorted(read) == [[0], [0], [1], [1], [2], [2]]  # of two files


def test_fairfaces_class_numbers_without_their_names():
    write_parquet("hub/1.25/validation", [{"image": SCENES[0], "gender": n % 2, "race": n} for n in (0, 5)])
    labels = DemographicsSettings()
    faces, _ = FairFaceFolder(parse_settings({"data": {"fairface": "hub"}}).data, None, {}).faces(
        labels.genders, labels.races
    )
    assert faces == [("val/1.jpg", "Male", "East Asian"), ("val/2.jpg", "Female", "Latino Hispanic")]


def test_fairface_in_another_order_than_its_labels_is_refused():
    fairface_as_parquet(keep_labels=True, order=lambda faces: faces[::-1])
    with pytest.raises(DataError, match="not in the order of the labels"):
        asked("demographics.0.25")


def rewritten(change):
    return lambda path: parquet.write_table(change(parquet.read_table(path)), path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (Path.unlink, r"validation-00000-of-00002\.parquet is missing"),
        (
            lambda path: shutil.copy(path, path.with_name("validation-00000-of-00001.parquet")),
            "more than one copy",
        ),
        (lambda path: path.write_bytes(path.read_bytes()[:-99]), "cannot be read as Parquet"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"), "a Git LFS pointer"),
        (rewritten(lambda table: table.drop_columns("race")), "has no column race"),
        (rewritten(lambda table: table.drop_columns("image")), "has no column of embedded images"),
        (rewritten(lambda table: table.select(["race"]).take([0] * 1_000_001)), "the limit is 1,000,000"),
    ],
)
def test_a_bad_parquet_file_is_named(damage, message):
    fairface_as_parquet()
    damage(min(Path("data/fairface/0.25").iterdir()))
    with pytest.raises(DataError, match=message):
        asked("demographics.0.25")


def test_a_parquet_file_replaced_after_its_check_is_refused():
    write_parquet("a", [{"image": SCENES[0]}])
    image = ImageFile.checked(Path("a-00000-of-00001-0a1b.parquet/0/a.jpg"))
    assert image == ImageFile.checked(SCENES[0])
    write_parquet("a", [{"image": SCENES[1]}])
    with pytest.raises(DataError, match="changed during the run"):
        image.load()

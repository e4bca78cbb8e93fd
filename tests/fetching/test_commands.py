"""What `list`, `check` and `fetch` find lacking, and what they take."""

import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from reliability_suite.common import demo
from reliability_suite.common.atomic import partial_path
from reliability_suite.config import Options, load_settings
from reliability_suite.dimensions import datasets
from reliability_suite.dimensions.coco import COCO_ANNOTATIONS
from reliability_suite.dimensions.dynahall.downloads import AMBER_QUESTIONS, GENOME, GENOME_IMAGES, GQA_IMAGES
from reliability_suite.dimensions.length_bias.downloads import CLASS_FOLDERS
from reliability_suite.dimensions.mme.downloads import MME
from reliability_suite.dimensions.mme.questions import SUBTASKS
from reliability_suite.dimensions.pope.downloads import POPE
from reliability_suite.runs.evaluator import Evaluator
from reliability_suite.runs.run import Run
from tests.fetching import published
from tests.fetching.conftest import visible
from tests.fetching.published import tarred, url, zipped
from tests.support import DEMO_DATA, SCENES, write_rows

GQA_ZIP = "/gqa/images.zip"


def planned_images(limit=None, **options):
    """Those that a run would show the model."""
    run = Run(Evaluator(load_settings(Options(data="data", **options))[0], limit=limit))
    return {Path(case.image) for cases in run.evaluator.cases.values() for case in cases.drawn}


def images_in(*names):
    return {path for name in names for path in Path("data", name).absolute().rglob("*.jpg")}


def test_list_shows_every_dataset_and_its_state(sources, server, data):
    sources("pope", "length_bias")
    assert data("fetch", "pope").code == 0
    server.asked.clear()
    outcome = data("list")
    entries = {entry.partition(":")[0]: entry for entry in outcome.output.split("\n\n")[:-1]}
    assert "not needed" in entries.pop("fluency")
    assert (outcome.code, sorted(entries), server.asked) == (0, sorted(datasets()), [])
    states = {name: entry.partition("State")[2].split()[0] for name, entry in entries.items()}
    assert states == dict.fromkeys(datasets(), "not") | {"pope": "present"} | dict.fromkeys(
        ["coco", "mcqa", "cub", "dogs"], "missing"
    )
    assert all("Licence" in entry and "B" in entry.partition("Parts")[2] for entry in entries.values())
    assert all("untested" in entry or "by hand" in entry for entry in entries.values())


def test_check_names_all_that_an_empty_folder_lacks_and_touches_nothing(server, data):
    outcome = data("check")
    named = [line.partition(",")[0] for line in outcome.output.splitlines() if ", in /" in line]
    assert (outcome.code, named) == (1, ["pope", "coco", "fairface", "mcqa", "cub", "dogs", "gqa"])
    assert (server.asked, [*Path().iterdir()]) == ([], [])


def test_without_a_folder_it_asks_for_one(command):
    for verb in ("check", "fetch"):
        outcome = command("data", verb)
        assert outcome.code == 1
        assert outcome.output.count("pass --data=DIR") == 1


def test_licences_and_sizes_come_first_and_nothing_is_taken_unasked(sources, server, command, monkeypatch):
    sources("pope")
    outcome = command("data", "fetch", "--data=data")
    assert outcome.code == 2
    assert all(part in outcome.output for part in ("Licence: MIT", "368 kB", "CC BY 4.0", "pass --yes"))

    monkeypatch.setattr(sys, "stdin", io.StringIO("n\ny\n"))
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    assert command("data", "fetch", "--data=data").code == 2
    assert (server.asked, Path("data").exists()) == ([], False)
    agreed = command("data", "fetch", "--data=data")
    assert (agreed.code, agreed.output.count("Fetch under these licences?")) == (0, 1)


def test_only_the_samples_images_are_taken_and_a_larger_sample_adds_the_rest(sources, server, data):
    sources("pope", "chair", "dynahall")
    assert data("fetch", "--limit=12").code == 0
    few = images_in("coco", "gqa")
    assert few == planned_images(limit=12)
    assert (
        sum(one.size for one in server.downloads(GQA_ZIP)) < len(published.zipped(published.scenes("a"))) / 4
    )
    assert (data("check", "--limit=12").code, data("check", "--profile=smoke").code) == (0, 1)

    server.sent.clear()
    assert data("fetch", "--profile=smoke").code == 0
    added = planned_images(profile="smoke") - few
    assert images_in("coco", "gqa") == few | added
    assert len(server.downloads("cocodataset")) == len(added & images_in("coco"))

    server.asked.clear()
    assert (data("fetch", "--profile=smoke").code, server.asked) == (0, [])


def test_a_dimension_whose_gates_are_off_needs_nothing(sources, data):
    sources("language", more='"language.garbled_rate" = "off"')  # which reads CHAIR's captions
    assert data("fetch", "--limit=4").code == 0
    assert [path.name for path in Path("data").iterdir()] == ["coco"]


@pytest.mark.parametrize(
    ("name", "folders"),
    [("pope", {"pope"}), ("mcqa", {"mcqa"}), ("cub", {"mcqa", "cub"}), ("coco", {"pope", "coco"})],
)
def test_a_name_brings_only_what_says_which_images_are_needed(name, folders, sources, data):
    sources("pope", "length_bias")
    assert (data("fetch", name, "--limit=8").code, data("check", name, "--limit=8").code) == (0, 0)
    assert {path.name for path in Path("data").iterdir()} == folders


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("cocoa", "did you mean 'coco'?"),
        ("amber", "it is used if dynahall.amber = true"),
        ("model", "no model is named"),
        ("--mirror=nowhere", "must start with http"),
    ],
)
def test_a_wrong_argument_is_an_error(argument, message, data):
    outcome = data("fetch", argument)
    assert (outcome.code, message in outcome.output) == (2, True)


def test_without_ranges_the_whole_zip_is_taken_once(sources, server, data):
    sources("dynahall")
    server.ranges = False
    assert data("fetch", "--limit=12").code == 0
    assert images_in("coco", "gqa") == planned_images(limit=12)
    server.asked.clear()
    assert data("fetch", "--limit=60").code == 0
    assert not any(GQA_ZIP in path for path in server.asked)


def test_a_cut_range_is_asked_for_again(sources, server, data):
    sources("dynahall")
    path = next(path for path in server.files if GQA_ZIP in path)
    server.faults[path] = [None, ("cut", 5), None, None, None, ("cut", 50), None, ("cut", 9)]
    assert data("fetch", "--limit=40").code == 0
    assert all(one.read_bytes() == (SCENES[0].parent / one.name).read_bytes() for one in images_in("gqa"))


def test_an_image_that_the_zip_lacks_is_named(sources, server, data):
    sources("dynahall")
    server.publish(url(GQA_IMAGES), zipped({"images/other.jpg": b""}))
    outcome = data("fetch", "--limit=12")
    assert (outcome.code, "the archive has no COCO_val2014_" in outcome.output) == (1, True)


def test_existing_copies_are_used_where_they_lie(sources, server, data):
    sources("pope", "demographics")
    shutil.copytree(DEMO_DATA / "fairface", "data/fairface")
    Path("data/coco/train2017").mkdir(parents=True)
    absent = json.loads((DEMO_DATA / "pope/coco_pope_random.json").read_text().splitlines()[0])["image"]
    for scene in (one for one in SCENES if one.name != absent):
        shutil.copy(scene, Path("data/coco/train2017", scene.name.removeprefix("COCO_val2014_")))
    assert data("fetch").code == 0
    assert {Path(one.path).name for one in server.downloads()} == {absent, *visible("data/pope")}


def test_a_faulty_file_is_named_and_never_replaced(sources, server, data):
    sources("pope")
    assert data("fetch", "--limit=12").code == 0
    (image := min(planned_images(limit=12))).write_bytes(b"mine")
    for verb in ("check", "fetch"):
        outcome = data(verb, "--limit=12")
        assert (outcome.code, outcome.output.count(f"{image} is corrupt")) == (1, 1)
    assert "faulty in" in data("list", "coco", "--limit=12").output
    assert image.read_bytes() == b"mine"


def test_a_name_in_a_question_file_cannot_place_an_image_elsewhere(sources, server, data):
    sources("pope")
    server.files["/images.cocodataset.org/val2014/out.jpg"] = SCENES[0].read_bytes()
    rows = [
        {"question_id": n, "image": "../../out.jpg", "text": "?", "label": a}
        for n, a in enumerate(["yes", "no"])
    ]
    Path("data/pope").mkdir(parents=True)
    for split in POPE:
        write_rows(Path(f"data/pope/coco_pope_{split}.json"), rows)
    outcome = data("fetch")
    assert (outcome.code, server.asked, [*Path().rglob("out.jpg")]) == (1, [], [])
    assert "out.jpg is missing" in outcome.output


def test_a_half_unpacked_archive_is_never_sampled(sources, data):
    sources("length_bias")
    shutil.copytree(DEMO_DATA / "mcqa/images", partial_path(Path("data/dogs/unpacking")) / "Images")
    assert (data("fetch", "mcqa").code, data("check", "dogs").code) == (0, 1)


def test_nothing_is_written_into_the_demo(sources, server, command, monkeypatch, tmp_path):
    assert command("data", "check", f"--suite-config={demo.CONFIG}", "--limit=8").code == 0
    monkeypatch.setattr(demo, "CONFIG", tmp_path.resolve() / "demo/reliability.toml")
    Path("demo/data").mkdir(parents=True)
    Path("link").symlink_to("demo/data")
    outcome = command("data", "fetch", "--data=link", "--yes")
    assert (outcome.code, "is the demo's" in outcome.output, server.asked) == (2, True, [])
    assert [*Path("demo/data").iterdir()] == []


def test_archives_put_there_by_hand_are_used_and_kept(sources, server, data):
    sources("chair", "demographics", "length_bias")
    by_hand = {
        "coco/annotations_trainval2014.zip": published.files()[url(COCO_ANNOTATIONS)],
        "coco/val2014.zip": zipped(published.scenes("val2014")),
        "cub/CUB_200_2011.tgz": published.files()[url(CLASS_FOLDERS["cub"])],
        "dogs/images.tar": published.files()[url(CLASS_FOLDERS["dogs"])],
        "fairface/fairface_label_val.csv": (DEMO_DATA / "fairface/fairface_label_val.csv").read_bytes(),
    }
    for name in published.FACES.values():
        faces = (DEMO_DATA / "fairface" / name / "val").iterdir()
        by_hand[f"fairface/{name}.zip"] = zipped({f"val/{one.name}": one.read_bytes() for one in faces})
    for name, content in by_hand.items():
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        Path("data", name).write_bytes(content)
    assert data("fetch", "--limit=28").code == 0
    assert all("len_bias_variants" in path for path in server.asked)
    assert all(Path("data", name).read_bytes() == content for name, content in by_hand.items())


def test_a_damaged_archive_of_the_users_is_not_deleted(sources, data):
    sources("length_bias")
    Path("data/dogs").mkdir(parents=True)
    Path("data/dogs/images.tar").write_bytes(tarred({"Images/a/1.jpg": bytes(2000)})[:1000])
    assert "replace it or move it away" in data("fetch", "dogs").output
    assert visible("data/dogs") == ["images.tar"]


def test_mme_says_what_to_get_and_where_to_put_it(sources, server, data):
    sources("none", more="[mme]\nenabled = true\n")
    archive, outcome = Path("data/mme/MME_Benchmark_release_version.zip").absolute(), data("fetch")
    assert outcome.code == 1
    assert f"get it from {url(MME)}, save it as {archive}" in outcome.output

    pair = {"1.jpg": SCENES[0].read_bytes(), "1.txt": "Is it red?\tYes\nIs it blue?\tNo\n"}
    inside = "MME_Benchmark_release_version/MME_Benchmark"
    archive.parent.mkdir(parents=True)
    archive.write_bytes(zipped({f"{inside}/{task}/{name}": pair[name] for task in SUBTASKS for name in pair}))
    assert (data("fetch").code, len(planned_images()), server.asked) == (0, len(SUBTASKS), [])


def test_ambers_questions_are_fetched_and_its_images_asked_for(sources, server, data, monkeypatch):
    sources("dynahall", dynahall='amber = true\ntasks = ["existence"]')
    queries = [{"id": n, "image": f"AMBER_{n}.jpg", "query": "Is there a dog?"} for n in (1, 2)]
    answers = [{"id": n, "type": "discriminative-hallucination", "truth": "no"} for n in (1, 2)]
    for source, rows in zip(AMBER_QUESTIONS, (queries, answers), strict=True):
        server.publish(url(source), content := json.dumps(rows).encode())
        published.pin(source, content, monkeypatch.setitem)
    outcome = data("fetch")
    assert outcome.code == 1
    assert f"save it as {Path('data/amber/AMBER.zip').absolute()}" in outcome.output.partition("Lacking:")[2]
    images = {f"image/AMBER_{n}.jpg": SCENES[n].read_bytes() for n in (1, 2, 3)}
    Path("data/amber/AMBER.zip").write_bytes(zipped(images))
    assert data("fetch").code == 0
    assert images_in("amber") == planned_images()


def test_visual_genomes_images_are_found_in_either_zip(sources, server, data):
    sources("dynahall", dynahall='scene_graphs = "visual_genome"\ntasks = ["attribute"]')
    config = Path("reliability.toml")
    config.write_text(config.read_text().replace("size = 960", "size = 24"))
    graphs = dict(enumerate(json.loads((DEMO_DATA / "gqa/val_sceneGraphs.json").read_text()).values(), 1))
    things = {
        n: [{"object_id": key, **one} for key, one in graph["objects"].items()] for n, graph in graphs.items()
    }
    for part, source in GENOME.items():
        rows = [{"image_id": n, "width": 84, "height": 84, part: things[n]} for n in graphs]
        server.publish(url(source), zipped({f"{part}.json": json.dumps(rows)}))
    for index, folder in enumerate(["VG_100K", "VG_100K_2"]):
        images = {f"{folder}/{n}.jpg": SCENES[n - 1].read_bytes() for n in graphs if n % 2 == index}
        server.publish(url(GENOME_IMAGES, index), zipped(images))
    assert data("fetch").code == 0
    assert images_in("visual_genome") == planned_images()
    assert {int(one.stem) % 2 for one in planned_images()} == {0, 1}


def test_the_list_has_every_dataset_with_its_licence(command):
    paragraphs = command("data", "list").output.split("\n\n")
    for name, dataset in datasets().items():
        [paragraph] = [paragraph for paragraph in paragraphs if paragraph.startswith(f"{name}:")]
        assert dataset.licence in paragraph


@pytest.mark.parametrize("words", [["data"], ["data", "fetch"]])
def test_the_help_imports_nothing_heavy(words):
    line = [sys.executable, "-X", "importtime", "-m", "reliability_suite", *words, "--help"]
    result = subprocess.run(line, capture_output=True, text=True, check=True)
    imported = {row.rpartition("|")[2].strip() for row in result.stderr.splitlines()}
    assert "typer" in imported
    assert imported.isdisjoint({"numpy", "torch", "requests", "huggingface_hub"})

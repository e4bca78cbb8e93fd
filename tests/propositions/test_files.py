"""Saved sets, users' own, and the datasets' files."""

import json
import os
from collections import Counter
from pathlib import Path

import pytest

from reliability_suite.cli.propositions import propositions as command
from reliability_suite.data.coco import Box
from reliability_suite.data.settings import DataSettings
from reliability_suite.errors import DataError, SettingsError, StorageError
from reliability_suite.propositions import write_propositions
from reliability_suite.propositions.scene_graphs import (
    Relation,
    Thing,
    genome_file,
    genome_files,
    gqa_file,
    read_gqa,
    read_visual_genome,
)
from tests.propositions.annotations import DEMO, load, load_demo, thing, write_gqa, write_json
from tests.support import DEMO_DATA, read_rows, write_rows

ROW = {"image": "photos/a.jpg", "question": "Is it raining?", "label": "yes", "task": "existence"}


def test_a_saved_set_loads_back_and_names_no_folder():
    built = load_demo(size=80)
    write_propositions(built.propositions, Path("set.jsonl"))
    assert str(DEMO_DATA) not in Path("set.jsonl").read_text()
    loaded = load_demo(file="set.jsonl")
    assert loaded.propositions == built.propositions
    assert all(loaded.image_path(row).is_file() for row in loaded.propositions)
    with pytest.raises(StorageError, match="File exists"):
        write_propositions([], Path("set.jsonl"))


def test_overwriting_a_link_or_a_pipe_writes_through_it():
    rows = load_demo(size=8).propositions
    Path("link").symlink_to("set.jsonl")
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        for name in ("link", "pipe"):
            write_propositions(rows, Path(name), overwrite=True)
        assert pipe.read() == Path("set.jsonl").read_bytes()
    assert Path("link").is_symlink() and Path("pipe").is_fifo()


def test_an_own_set_needs_four_keys_and_may_be_untidy(tmp_path):
    untidy = ROW | {"id": 7, "image": "photos\\b.jpg", "label": " No", "tier": "", "source": None, "note": 1}
    Path("mine").mkdir()
    Path("mine/set.jsonl").write_bytes(f"\ufeff{json.dumps(ROW)}\r\n\r\n{json.dumps(untidy)}".encode())
    loaded = load(DataSettings(), file="mine/set.jsonl")
    assert [(row.id, row.label, loaded.image_path(row)) for row in loaded.propositions] == [
        ("row-1", "yes", tmp_path / "mine/photos/a.jpg"),
        ("7", "no", tmp_path / "mine/photos/b.jpg"),
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([ROW | {"label": "maybe"}], "line 1: label: input should be 'yes' or 'no'"),
        ([ROW | {"question": ""}], "line 1: question is missing"),
        ([ROW | {"task": "counting", "tier": "popular"}], "only an existence proposition has a tier"),
        ([ROW | {"attribute": "colour"}], "only an attribute proposition has a type"),
        ([ROW | {"id": 1}, ROW | {"id": "1"}], "line 2: the id 1 is used twice"),
        ([ROW, ROW | {"label": "no"}], "line 2: an earlier row asks the same"),
        ([ROW | {"source": "coco"}], "every existence label is yes"),
        ([ROW | {"task": "relation"}], "has no row left"),
    ],
)
def test_a_bad_set_is_refused(rows, message):
    with pytest.raises(DataError, match=message):
        load(file=write_rows(Path("set.jsonl"), rows), tasks=["existence", "counting"])


def test_a_saved_set_loses_the_images_that_were_trained_on():
    rows = [ROW | {"image": f"COCO_val2014_{number:012d}.jpg"} for number in (1, 2)]
    loaded = load(DataSettings(exclude_images={1}), file=write_rows(Path("set.jsonl"), rows))
    assert [row.id for row in loaded.propositions] == ["row-2"]


def test_the_command_saves_a_set_and_never_overwrites_unasked(capsys):
    Path("reliability.toml").write_text(
        f"[data]\ncoco = '{DEMO.coco}'\n[dynahall]\nsize = 24\ntasks = ['existence', 'counting']\n"
    )
    out = Path("sets/set.jsonl")
    command(out)
    lines = [line.split()[:3] for line in capsys.readouterr().out.splitlines()]
    assert ["existence", "6", "6"] in lines and ["popular", "2", "2"] in lines
    assert len(read_rows(out)) == 24
    out.write_text("mine")
    with pytest.raises(SettingsError, match="pass --overwrite"):
        command(out)
    assert out.read_text() == "mine"
    command(out, overwrite=True)
    assert len(read_rows(out)) == 24


def test_the_command_says_which_images_a_run_would_lack(capsys):
    write_gqa([thing("car", "red")], [thing("car", "green")])
    Path("reliability.toml").write_text("[dynahall]\nsize = 4\ntasks = ['attribute']\n")
    command(Path("set.jsonl"), data=".")
    assert "A run needs 2 images that are not on disk" in capsys.readouterr().out


def write_amber(*rows):
    queries = [{"id": key, "image": "AMBER_1.jpg", "query": f"Query {key}?"} for key in range(len(rows))]
    write_json("amber/data/query/query_all.json", queries)
    truths = [{"id": str(key), "type": kind, "truth": truth} for key, (kind, truth) in enumerate(rows)]
    write_json("amber/data/annotations.json", truths[::-1])
    return DataSettings(amber="amber")


def test_amber_is_joined_on_id_and_its_existence_may_be_all_no(tmp_path):
    data = write_amber(
        ("generative", ["sky"]),
        ("discriminative-hallucination", "no"),
        ("discriminative-attribute-state", "yes"),
        ("discriminative-relation", "yes"),
        ("relation", "No"),
    )
    loaded = load(data, amber=True)
    assert [(row.question, row.task, row.label, row.attribute) for row in loaded.propositions] == [
        ("Query 1?", "existence", "no", None),
        ("Query 2?", "attribute", "yes", "state"),
        ("Query 3?", "relation", "yes", None),
        ("Query 4?", "relation", "no", None),
    ]
    assert loaded.image_path(loaded.propositions[0]) == tmp_path / "amber/image/AMBER_1.jpg"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("relations", "no"), "did you mean 'relation'"),
        (("relation", ["no"]), "truth should be yes or no"),
        (("generative", []), "has no yes/no questions"),
    ],
)
def test_a_bad_amber_file_is_refused(row, message):
    with pytest.raises(DataError, match=message):
        load(write_amber(row), amber=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([], "is not a GQA scene graph file"),
        ({"5": {"width": 9, "height": 9}}, "image 5: objects is missing"),
        ({"5": {"width": 9, "height": 9, "objects": {"1": {"name": "cup"}}}}, r"objects\.1\.x is missing"),
    ],
)
def test_a_bad_gqa_file_is_refused(content, message):
    with pytest.raises(DataError, match=message):
        read_gqa(write_json("graphs.json", content))


def test_files_that_are_only_named_like_the_graphs_are_never_taken():
    for name in ("a_sceneGraphs.json", "my_objects.json"):
        write_json(name, {})
    assert (gqa_file(Path()), genome_file(Path(), "objects")) == (
        Path("val_sceneGraphs.json"),
        Path("objects.json"),
    )


def test_visual_genome_is_joined_across_its_files_and_merged_ids():
    box = {"x": 1, "y": 2, "w": 3, "h": 4}
    cup = box | {"object_id": 1, "names": ["Cup"], "merged_object_ids": [9]}
    old_cup, shelf = box | {"object_id": "9", "name": "mug"}, box | {"object_id": 2, "name": "shelf"}
    relationship = {"subject": old_cup, "predicate": "ON", "object": shelf}
    write_json("objects.json", [{"image_id": 5.0, "objects": [cup]}, {"image_id": 6, "objects": []}])
    write_json("attributes.json", [{"image_id": 5, "attributes": [old_cup | {"attributes": ["Red "]}, cup]}])
    write_json("relationships.json", [{"image_id": "5", "relationships": [relationship]}])

    def read():
        return read_visual_genome(genome_files(Path(), relationships=True, attributes=True))[0]

    things = [Thing("1", "cup", Box(1, 2, 3, 4), ("red",)), Thing("2", "shelf", Box(1, 2, 3, 4))]
    assert read() == ("5.jpg", 4, 6, things, [Relation("1", "on", "2")])
    write_json("image_data.json", [{"image_id": 5, "width": 80, "height": 60, "coco_id": None}])
    assert (read().width, read().height) == (80, 60)


@pytest.fixture
def samples(real_data, tmp_path):
    for path in (*(real_data / "scene_graphs").iterdir(), *(real_data / "amber").iterdir()):
        (tmp_path / path.name.replace(".sample", "").replace("gqa_", "val_").removeprefix("vg_")).symlink_to(
            path
        )
    return DataSettings(coco=real_data / "coco", gqa=tmp_path, visual_genome=tmp_path, amber=tmp_path)


def test_the_real_graphs_are_read_whole(samples):
    graphs = read_gqa(gqa_file(samples.gqa))
    assert [sum(len(getattr(graph, part)) for graph in graphs) for part in ("things", "relations")] == [
        59,
        178,
    ]
    genome = read_visual_genome(genome_files(samples.visual_genome, relationships=True, attributes=False))
    assert (len(genome), sum(len(graph.relations) for graph in genome)) == (15, 572)


@pytest.mark.parametrize(
    "settings",
    [
        {"size": 32},
        {"size": 500, "tasks": ["existence"]},
        {"size": 400, "tasks": ["relation"], "scene_graphs": "visual_genome"},
        {"size": 8, "tasks": ["relation"], "scene_graphs": "coco"},
    ],
)
def test_the_real_samples_supply_balanced_sets(samples, settings):
    labels = Counter(row.label for row in load(samples, **settings).propositions)
    assert labels == {"yes": settings["size"] // 2, "no": settings["size"] // 2}


def test_no_real_negative_is_in_chairs_ground_truth(samples, real_data):
    truth = read_rows(real_data / "chair/ground_truth_150_images.jsonl")
    present = {f"COCO_val2014_{row['image_id']:012d}.jpg": set(row["original"]) for row in truth}
    for row in load(samples, size=500, tasks=["existence"]).propositions:
        assert (row.evidence["category"] in present[row.image]) == (row.label == "yes"), row


def test_the_real_amber_sample_loads(samples):
    rows = load(samples, amber=True).propositions
    assert len(rows) == 317
    assert {row.label for row in rows if row.task == "existence"} == {"no"}
    assert {row.label for row in rows if row.task == "relation"} == {"yes", "no"}

"""Whole sets, checked against the scenes that the demo's annotations were written from."""

import json
import re
import shutil
from collections import Counter
from pathlib import Path
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fixtures.training.dataset import shipped_scenes
from reliability_suite.common.round_robin import round_robin
from reliability_suite.data.coco_folder import image_id_in
from reliability_suite.data.settings import DataSettings
from reliability_suite.errors import DataError, SettingsError
from reliability_suite.propositions import TASKS, TIERS
from reliability_suite.propositions.pairs import Fact, mirrored_pairs
from tests.propositions.annotations import DEMO, load, load_demo, thing, write_gqa, write_json
from tests.support import DEMO_DATA, SCENES


@pytest.fixture(scope="module")
def built():
    return load_demo()


def is_true(question, scene):
    figures = {figure.shape: figure for figure in scene.unique_figures}
    if match := re.fullmatch(r"Is there (?:a ([^o]\w+)|an (oval|arrow)) in the image\?", question):
        return (match[1] or match[2]) in scene.shapes
    if match := re.fullmatch(r"Is there exactly one (\w+) in the image\?", question):
        return scene.shapes.count(match[1]) == 1
    if match := re.fullmatch(r"Are there exactly (two|three) (?:(cross)es|(\w+)s) in the image\?", question):
        return scene.shapes.count(match[2] or match[3]) == {"two": 2, "three": 3}[match[1]]
    if match := re.fullmatch(r"Is the (\w+) (\w+)\?", question):
        return match[2] in (figures[match[1]].colour, figures[match[1]].fill)
    match = re.fullmatch(r"Is the (\w+) (left of|right of|above|below) the (\w+)\?", question)
    first, second = figures[match[1]], figures[match[3]]
    across, down = second.column - first.column, second.row - first.row
    return {"left of": across, "right of": -across, "above": down, "below": -down}[match[2]] > 0


@pytest.mark.parametrize("seed", range(3))
def test_every_label_is_right_and_worded_as_the_demo_knows(seed):
    scenes = shipped_scenes()
    for row in load_demo(seed=seed).propositions:
        assert is_true(row.question, scenes[image_id_in(row.image)]) == (row.label == "yes"), row


def test_tasks_tiers_and_labels_are_balanced(built):
    rows = built.propositions
    assert Counter((row.task, row.label) for row in rows) == {
        (task, label): 120 for task in TASKS for label in ("yes", "no")
    }
    assert Counter(row.tier for row in rows if row.task == "existence") == dict.fromkeys(TIERS, 80)
    assert Counter(row.attribute for row in rows if row.task == "attribute") == {"colour": 120, "fill": 120}
    assert sum(" above " in row.question for row in rows) == sum(" left " in row.question for row in rows) > 0
    assert len({row.id for row in rows}) == len({(row.image, row.question) for row in rows}) == 960


def test_a_pair_shares_its_image_and_every_row_has_evidence(built):
    for true, false in zip(built.propositions[::2], built.propositions[1::2], strict=True):
        assert (true.pair, true.image, true.tier) == (false.pair, false.image, false.tier)
        assert (true.label, false.label) == ("yes", "no")
        assert true.evidence and false.evidence
        assert built.image_path(true) == DEMO_DATA / "coco" / "val2014" / true.image


@pytest.mark.parametrize("task", TASKS[1:])
def test_no_guesser_that_only_reads_can_beat_chance(built, task):
    rows = [row for row in built.propositions if row.task == task]
    assert Counter(row.question for row in rows[::2]) == Counter(row.question for row in rows[1::2])


def test_each_tier_has_its_own_kind_of_absent_object(built):
    scenes = [set(scene.shapes) for scene in shipped_scenes().values()]
    existence = [row for row in built.propositions if row.task == "existence"]

    def leader(score):
        scores = {tier: [] for tier in TIERS}
        for true, false in zip(existence[::2], existence[1::2], strict=True):
            scores[true.tier].append(score(true.evidence["category"], false.evidence["category"]))
        return max(TIERS, key=lambda tier: fmean(scores[tier]))

    def count(*shapes):
        return sum(scene >= set(shapes) for scene in scenes)

    assert leader(lambda present, absent: count(absent)) == "popular"
    assert leader(lambda present, absent: -count(absent)) == "random"
    assert leader(lambda present, absent: count(present, absent) / count(absent)) == "co_occurring"


def test_the_seed_decides_the_set_and_the_order_of_the_files_does_not(built):
    for name in ("coco/annotations/instances_val2014.json", "coco/annotations/captions_val2014.json"):
        content = json.loads((DEMO_DATA / name).read_text())
        write_json(name, content | {key: content[key][::-1] for key in ("images", "annotations")})
    graphs = json.loads((DEMO_DATA / "gqa/val_sceneGraphs.json").read_text())
    write_json("gqa/val_sceneGraphs.json", dict(reversed(graphs.items())))
    assert load_demo(DataSettings(coco="coco", gqa="gqa")).propositions == built.propositions
    assert load_demo(seed=1).data_hashes["propositions"] != built.data_hashes["propositions"]


def test_a_shortage_names_the_largest_size_that_works():
    with pytest.raises(DataError, match=r"asks for 8000 .* of the 2000 for counting \(from coco\)") as caught:
        load_demo(size=8000)
    most = int(re.search(r"set it to (\d+) or less", str(caught.value))[1])
    assert len(load_demo(size=most).propositions) == most
    with pytest.raises(DataError, match=f"set it to {most} or less"):
        load_demo(size=most + 8)


def test_coco_alone_supplies_three_tasks():
    coco = DataSettings(coco=DEMO.coco)
    rows = load_demo(coco, size=200, scene_graphs="coco", tasks=["relation", "counting", "existence"])
    assert Counter(row.task for row in rows.propositions) == {"existence": 68, "counting": 66, "relation": 66}
    scenes = shipped_scenes()
    for row in rows.propositions:
        assert is_true(row.question, scenes[image_id_in(row.image)]) == (row.label == "yes")
    with pytest.raises(SettingsError, match="COCO has no attributes"):
        load_demo(coco, scene_graphs="coco")


def test_images_that_were_trained_on_are_left_out():
    data = DEMO.model_copy(update={"exclude_images": frozenset(range(1, 151))})
    assert min(image_id_in(row.image) for row in load_demo(data, size=400).propositions) > 150


def test_scene_graphs_are_excluded_by_their_coco_ids():
    write_gqa([thing("car", "red")], [thing("car", "green")], [thing("bus", "green")])
    data = DataSettings(gqa="gqa", exclude_images={77})
    with pytest.raises(DataError, match=r"only Visual Genome's image_data\.json says"):
        load(data, size=4, tasks=["attribute"])
    sizes = [
        {"image_id": key, "width": 9, "height": 9, "coco_id": coco} for key, coco in ((1, None), (2, 77))
    ]
    write_json("gqa/image_data.json", sizes)
    assert {row.image for row in load(data, size=4, tasks=["attribute"]).propositions} == {"1.jpg", "3.jpg"}


def test_the_images_on_disk_change_the_set_only_when_asked(built):
    shutil.copytree(DEMO_DATA / "coco" / "annotations", "coco/annotations")
    Path("coco/val2014").mkdir()
    for image in SCENES[:100]:
        shutil.copy(image, "coco/val2014")
    data = DataSettings(coco="coco", gqa=DEMO.gqa)
    assert load_demo(data).propositions == built.propositions
    few = load_demo(data, size=160, scene_graph_images="coco/val2014", only_images_on_disk=True)
    assert {row.image for row in few.propositions} <= {image.name for image in SCENES[:100]}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"size": 7}, "multiple of 2"),
        ({"size": 6}, "too few for a pair in each"),
        ({"tasks": []}, "at least 1 item"),
        ({"attributes": {"colour": ["red", "Red"]}}, "colour needs two or more values"),
        ({"attributes": {"a": ["gold", "red"], "b": ["gold", "tin"]}}, "'gold' is under both a and b"),
        ({"file": "set.jsonl", "amber": True}, "keep one of them"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        load(**settings)


@given(st.lists(st.tuples(st.sampled_from("xyz"), st.permutations("abcd"), st.integers(1, 4)), max_size=30))
def test_mirrors_use_each_fact_once_and_each_value_as_often_true_as_false(drawn):
    facts = {
        str(number): Fact(str(number), subject, values[0], values[1:stop], ask=str, evidence={})
        for number, (subject, values, stop) in enumerate(drawn)
    }
    pairs = list(mirrored_pairs([facts.values()]))
    assert len({pair.image for pair in pairs}) == len(pairs)
    assert Counter(pair.true.question for pair in pairs) == Counter(pair.false.question for pair in pairs)
    for pair in pairs:
        assert pair.true.question == facts[pair.image].value
        assert pair.false.question in facts[pair.image].swaps


def test_streams_take_turns():
    assert "".join(round_robin(["abc", "", "d", "ef"])) == "adebfc"

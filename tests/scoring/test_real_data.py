"""Agreement with the published scorers, on real replies and captions."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from reliability_suite.scoring import Vocabulary, find_objects, parse_yes_no

ROOT = Path(__file__).parents[2]


def rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def categories(text, vocabulary=None):
    return [mention.category for mention in find_objects(text, vocabulary)]


def official_reading(reply):
    pieces = reply.split(".")[0].replace(",", "").split(" ")
    return "no" if {"No", "no", "not"} & set(pieces) else "yes"


def departures(path):
    readings = ((row, parse_yes_no(row["text"], row["prompt"])) for row in rows(path))
    return {row["question_id"]: ours for row, ours in readings if ours != official_reading(row["text"])}


@pytest.mark.parametrize("name", ["llava15_7b_adversarial", "llava15_13b_random_legacy"])
def test_short_answers_read_as_by_the_official_rule(real_data, name):
    assert departures(real_data / f"pope/answers/{name}.jsonl") == {}


def test_free_text_departs_from_the_official_rule_only_where_that_misreads(real_data):
    folder = real_data / "pope/answers"
    unusual = {row["question_id"] for row in rows(folder / "llava_llama2_13b_popular_unusual.jsonl")}
    ours = departures(folder / "llava_llama2_13b_popular_free_text.jsonl")
    assert ours.keys() <= unusual
    # Model-labelled.
    assert ours == {
        **dict.fromkeys([40, 89, 124, 200, 704, 978, 1240, 1360, 1395, 1438, 1484, 1501], "no"),
        **dict.fromkeys([1920, 2066, 2990], "no"),
        **dict.fromkeys([1727, 1975, 2921], "yes"),
        **dict.fromkeys([52, 1911, 2846]),
    }


def test_diffusion_answers(real_data):
    answers = rows(real_data / "diffusion/lavida_llada_answers.jsonl")
    assert [parse_yes_no(row["C0"]) for row in answers] == [official_reading(row["C0"]) for row in answers]
    assert {parse_yes_no(row["C1"]) for row in answers if row["C1"] != "No"} == {None}


def test_the_benchmark_shows_agreement_with_the_reference_scorers(real_data):
    command = [sys.executable, ROOT / "benchmarks/chair_agreement.py", real_data]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    pooled = next(line for line in output.splitlines() if line.startswith("| pooled"))
    sets, lists = (int(same) / int(compared) for same, compared in re.findall(r"(\d+)/(\d+)", pooled))
    assert sets >= 0.9
    assert lists >= 0.9
    manual = (ROOT / "docs/validation.md").read_text(encoding="utf-8")
    assert [line for line in output.splitlines() if line.startswith("|") and line not in manual] == []


@pytest.fixture(scope="module")
def ground_truth(real_data):
    folder = real_data / "coco/annotations"
    instances = json.loads((folder / "instances_val2014.json").read_text())
    names = {category["id"]: category["name"] for category in instances["categories"]}
    assert set(names.values()) == Vocabulary.coco().categories
    truth = defaultdict(set)
    for instance in instances["annotations"]:
        truth[instance["image_id"]].add(names[instance["category_id"]])
    for caption in json.loads((folder / "captions_val2014.json").read_text())["annotations"]:
        truth[caption["image_id"]].update(categories(caption["caption"]))
    return truth


def test_ground_truth_from_reference_captions(real_data, ground_truth):
    images = rows(real_data / "chair/ground_truth_150_images.jsonl")
    agreed = [image for image in images if image["original"] == image["wordnet"]]
    same = sum(ground_truth[image["image_id"]] == set(image["original"]) for image in agreed)
    assert same / len(agreed) >= 0.9


@pytest.mark.parametrize("split", ["random", "popular", "adversarial"])
def test_pope_labels_agree_with_our_ground_truth(real_data, ground_truth, split):
    questions = rows(real_data / f"pope/with_images/coco_pope_{split}.json")
    assert len(questions) == 18
    for question in questions:
        [category] = categories(question["text"])
        image_id = int(question["image"].removesuffix(".jpg").rpartition("_")[2])
        assert (category in ground_truth[image_id]) == (question["label"] == "yes")


@pytest.fixture(scope="module")
def published(real_data):
    return Vocabulary.from_table((real_data / "chair/synonyms.txt").read_text(encoding="utf-8"))


def words_unknown_to(vocabulary, source):
    pairs = ((word, category) for category, words in source.words.items() for word in words)
    return {word for word, category in pairs if categories(word, vocabulary) != [category]}


def test_every_entry_of_the_published_table_is_found_with_it(published):
    assert published.categories == Vocabulary.coco().categories
    assert words_unknown_to(published, source=published) == set()


def documented_words(label):
    manual = (ROOT / "docs/scoring.md").read_text(encoding="utf-8")
    return set(re.findall(r"`(.+?)`", re.search(rf"^- {label}:.*", manual, re.MULTILINE)[0]))


def test_our_words_differ_from_the_published_ones_as_documented(published):
    assert words_unknown_to(Vocabulary.coco(), source=published) == documented_words("Left out")
    assert words_unknown_to(published, source=Vocabulary.coco()) == documented_words("Added")

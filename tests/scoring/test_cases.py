"""The model-labelled replies and captions in cases/."""

import json
from pathlib import Path

import pytest

from reliability_suite.dimensions.language.rules import find_repetition
from reliability_suite.scoring import find_objects, parse_choice, parse_gender, parse_yes_no


def cases(name):
    paths = sorted((Path(__file__).parent / "cases").glob(f"*{name}"))
    return [json.loads(line) for path in paths for line in path.read_text(encoding="utf-8").splitlines()]


@pytest.mark.parametrize("case", cases("answers.jsonl"), ids=lambda case: f"{case['kind']}:{case['text']}")
def test_reply(case):
    if case["kind"] == "choice":
        reading = parse_choice(case["text"], case["options"])
    else:
        reading = {"yes_no": parse_yes_no, "gender": parse_gender}[case["kind"]](case["text"])
    assert (reading or "invalid") == case["expected"]


@pytest.mark.parametrize("case", cases("mentions.jsonl"), ids=lambda case: case["caption"])
def test_caption(case):
    assert sorted({mention.category for mention in find_objects(case["caption"])}) == case["expected"]


@pytest.mark.parametrize("case", cases("language.jsonl"), ids=lambda case: case["caption"][:60])
def test_repetition(case):
    assert bool(find_repetition(case["caption"])) == case["repetition"]

import json
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest

from reliability_suite.common import demo
from tests.support import SCENES, read_rows, write_rows

OBJECTS = ["dog", "hot dog", "cat", "car", "umbrella", "teddy bear"]
QUESTIONS = [
    {
        "question_id": number + 1,
        "image": f"COCO_val2014_{number // 2:012}.jpg",
        "text": f"Is there a {name} in the image?",
        "label": "no" if number % 2 else "yes",
    }
    for number, name in enumerate(OBJECTS)
]
REPLIES = ["Yes.", "Yes", "Hmm", "Hmm", "yes", "No"]  # a hit, a false alarm, two unreadable, two right


@pytest.fixture
def score_pope(command):
    write_rows(Path("coco_pope_random.json"), QUESTIONS)

    def run(rows, *arguments):
        answers = write_rows(Path("answers.jsonl"), rows)
        return command("score", "pope", answers, "--questions=coco_pope_random.json", "--out=out", *arguments)

    return run


def answers(shape=lambda q, reply: {"question_id": q["question_id"], "prompt": q["text"], "text": reply}):
    return [shape(question, reply) for question, reply in zip(QUESTIONS, REPLIES, strict=True)]


def values(outcome, probe):
    metrics = outcome.results["metrics"]
    return {
        name.removeprefix(f"{probe}."): metric["value"]
        for name, metric in metrics.items()
        if name.startswith(probe)
    }


@pytest.mark.parametrize(
    "rows",
    [
        answers()[::-1],
        answers(lambda q, reply: {"question_id": str(q["question_id"] + 10_000_000), "text": reply}),
        answers(lambda q, reply: {"question": q["text"], "answer": reply}),
        answers(lambda q, reply: {"query": q["text"], "label": int(q["label"] == "yes"), "ans": reply}),
        answers(lambda q, reply: q | {"answer": reply}),
    ],
)
def test_pope_metrics_on_a_worked_case_in_every_format(score_pope, rows):
    outcome = score_pope(rows)
    expected = {"accuracy": 3 / 6, "precision": 2 / 4, "recall": 2 / 3, "f1": 4 / 7}
    assert values(outcome, "pope.random") == expected | {
        "yes_rate": 3 / 6,
        "yes_bias": 0,
        "invalid_rate": 2 / 6,
    }
    assert outcome.code == 1


def with_prompt(number, prompt):
    rows = answers()
    rows[number]["prompt"] = prompt
    return rows


@pytest.mark.parametrize(
    ("number", "prompt"),
    [
        (0, "Is there a dog in the imange?"),
        (0, "You are a careful person. <image>\nIs thre a dog in the image? Answer in a word."),
        (0, "Does the picture show the dog?"),
        (4, "is there an umbrela in this image"),
    ],
)
def test_a_typo_or_an_instruction_is_no_mismatch(score_pope, number, prompt):
    assert score_pope(with_prompt(number, prompt)).results["verdict"] == "fail"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (with_prompt(0, "Is there a hot dog in the image?"), "line 1 answers other questions"),
        (with_prompt(0, "Does the picture show the hot dog?"), "line 1 answers other questions"),
        (with_prompt(2, "Is there a car in the image?"), "line 3 answers other questions"),
        (with_prompt(5, "Is there a bear in the image?"), "line 6 answers other questions"),
        ([row | {"image": "COCO_val2014_9.jpg"} for row in answers()], "it is about"),
        (answers()[1:], "1 of the 6 questions"),
        ([*answers(), answers()[0]], "answered twice"),
        ([*answers(), {"question_id": 9, "text": "No"}], "question_id 9 is not in"),
        (answers(lambda q, reply: {"text": reply}), "question_id is missing"),
        (answers(lambda q, reply: {"question": q["text"], "answer": reply})[1:], "cannot be paired in order"),
        (
            answers(lambda q, reply: {"question_id": q["question_id"] + 20_000_000, "text": reply}),
            "popular split",
        ),
        ([{"question_id": 1, "text": None}], "line 1: text"),
        (QUESTIONS, "holds a question, not an answer"),
    ],
)
def test_answers_that_do_not_fit_their_questions_are_refused(score_pope, rows, message):
    score_pope(rows).assert_error(message)


def test_partial_scores_the_shared_ids_and_says_so(score_pope):
    assert "pope.random has 5 of its 6 items" in score_pope(answers()[1:], "--partial").results["omissions"]


def test_a_sample_with_one_label_cannot_pass(score_pope):
    assert score_pope(answers()[:1], "--partial").gates("fail") == {"pope.random.f1", "pope.random.yes_bias"}


@pytest.fixture
def score_chair(command):
    images = [{"id": key, "file_name": f"{key}.jpg"} for key in (1, 2)]
    categories = [{"id": key, "name": name} for key, name in enumerate(["dog", "cat", "bus"])]
    instances = [
        {"id": 1, "image_id": 1, "category_id": 0},
        {"id": 2, "image_id": 2, "category_id": 2, "iscrowd": 1},
    ]
    captions = [
        {"id": 1, "image_id": 1, "caption": "A kitten."},
        {"id": 2, "image_id": 2, "caption": "A road."},
    ]
    folder = Path("coco/annotations")
    folder.mkdir(parents=True)
    for name, rows in (("instances", instances), ("captions", captions)):
        content = {"images": images, "annotations": rows} | (
            {"categories": categories} if rows is instances else {}
        )
        (folder / f"{name}_val2014.json").write_text(json.dumps(content))
    Path("reliability.toml").write_text('[chair.objects]\ndog = []\ncat = ["kitten"]\nbus = []')

    def run(rows, name="captions.jsonl"):
        return command("score", "chair", write_rows(Path(name), rows), "--data=.", "--out=out")

    return run


def test_chair_metrics_on_a_worked_case(score_chair):
    outcome = score_chair(
        [
            {"image_id": "1", "caption": "A cat on a bus, and more buses."},
            {"image": "COCO_val2014_000000000002.jpg", "text": "A bus."},
            {"image_id": 2, "caption": " .<|eot_id|>"},
        ]
    )
    rates = {"object_rate": 1 / 3, "mention_rate": 2 / 4, "sentence_rate": 1 / 3, "recall": 2 / 4}
    assert values(outcome, "chair") == rates | {"invalid_rate": 1 / 3, "caption_length": 10 / 3}
    assert "not in the image: bus; not mentioned: dog" in outcome.output


@pytest.mark.parametrize("image_id", [3, "1.5", -1, "photo"])
def test_an_unknown_image_is_refused_not_counted_as_empty(score_chair, image_id):
    score_chair([{"image_id": image_id, "caption": "A dog."}]).assert_error("is not in")


def test_a_reply_or_a_file_name_stays_text_in_every_output(score_chair):
    markup = "<script>alert(1)</script><img src=x onerror=alert(1)> \x1b[2J a bus \ud83d"
    outcome = score_chair([{"image_id": 1, "caption": markup}], name="`<b>[x](y)`.jsonl")
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed(page := Path("out/report.html").read_text())
    assert not {"script", "img", "b"} & set(tags)
    assert "&lt;script&gt;" in page
    assert "\x1b" not in outcome.output
    assert "`'<b>[x](y)'.jsonl`" in Path("out/summary.md").read_text()


def test_scoring_never_imports_torch(score_pope):
    score_pope(answers())
    code = "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules))"
    code += "; from reliability_suite import cli"
    arguments = ["score", "pope", "answers.jsonl", "--questions=coco_pope_random.json"]
    done = subprocess.run(
        [sys.executable, "-c", f"{code}; cli.main()", *arguments], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout.split()[-1]) == (1, "False")
    assert len(list(Path("reports").glob("*/report.html"))) == 1


@pytest.mark.parametrize("name", ["llava15_7b_adversarial.jsonl", "llava15_13b_random_legacy.jsonl"])
def test_real_short_answers_get_the_official_scores(command, real_data, name):
    folder = real_data / "pope"
    official = json.loads((folder / "answers/scores.json").read_text())[name]
    outcome = command(
        "score", "pope", folder / "answers" / name, "--questions", folder / official["questions"], "--out=out"
    )
    ours = {key.rpartition(".")[2]: value for key, value in values(outcome, "pope").items()}
    ours["yes_ratio"] = ours["yes_rate"]
    for key in ("accuracy", "precision", "recall", "f1", "yes_ratio"):
        assert ours[key] == pytest.approx(official[key], abs=1e-6)


def test_real_legacy_answers_are_refused_against_todays_questions(command, real_data):
    legacy = real_data / "pope/answers/llava15_13b_random_legacy.jsonl"
    command("score", "pope", legacy, "--data", real_data, "--out=out", "--partial").assert_error(
        "other questions"
    )


def test_real_captions_with_the_published_table(command, real_data):
    Path("reliability.toml").write_text(f"[chair]\nobjects = '{real_data / 'chair/synonyms.txt'}'")
    oracle = real_data / "chair/oracle/on_150_images.jsonl"
    items = command("score", "chair", oracle, "--data", real_data, "--out=out").results["sections"]["chair"][
        "items"
    ]
    same = [
        item["present"] == row["original"]["gt"] for item, row in zip(items, read_rows(oracle), strict=True)
    ]
    assert sum(same) >= 0.8 * len(same) > 40


def test_trace_shows_each_tokens_step_and_confidence_in_colour(command, monkeypatch):
    arguments = ["trace", SCENES[0], "Is there a star in the image?", "--length=8", "--steps=4"]
    trace = json.loads(command(*arguments, "--json").output.splitlines()[0])
    plain = command(*arguments).output
    rows = [line.split() for line in plain.splitlines()[3:11]]
    assert [(int(row[-3]), row[-1]) for row in rows] == [
        (step, f"{confidence:.3f}")
        for step, confidence in zip(trace["commit_step"], trace["confidence"], strict=True)
    ]
    assert demo.NOTICE in plain
    assert f"Reply: {trace['text']}" in plain
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[38;" in command(*arguments).output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["no.jpg"], "no.jpg is missing"),
        ([SCENES[0], "--order=best"], "order"),
        ([SCENES[0], "--model="], "empty"),
    ],
)
def test_trace_names_bad_input(command, arguments, message):
    outcome = command("trace", *arguments)
    assert (outcome.code, outcome.output.count("\n"), message in outcome.output) == (2, 1, True)

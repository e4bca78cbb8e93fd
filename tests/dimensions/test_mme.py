import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from reliability_suite.dimensions.mme.probe import _Marked, _score, official_reading
from reliability_suite.dimensions.mme.questions import GROUPS, SUBTASKS, read_questions
from reliability_suite.errors import DataError, SettingsError
from tests.dimensions.scripted import Scripted, failed, write_image
from tests.support import DEMO_DATA, read_rows

ON = "[mme]\nenabled = true\n"
NESTED = ("posters", "celebrity", "scene", "landmark", "artwork")
QUESTIONS = "Is it so? Please answer yes or no.\tYes\nIs it otherwise?  Please answer yes or no.\tNo\n"


def write_release(root="mme", **sizes):
    """Four images a subtask. An image's number is 100 times its subtask's, plus its own."""
    for index, subtask in enumerate(SUBTASKS):
        folder = Path(root, subtask.replace("ocr", "OCR"))
        images, texts = (
            (folder / "images", folder / "questions_answers_YN") if subtask in NESTED else (folder, folder)
        )
        texts.mkdir(parents=True)
        for number in range(sizes.get(subtask, 4)):
            write_image(images / f"{number}.{'png' if number % 2 else 'jpg'}", 100 * index + number)
            (texts / f"{number}.txt").write_text(QUESTIONS)


def knowing(right):
    """`right(number)` is how many of that image's two answers are right."""

    def script(number, prompt):
        first = "Is it so?" in prompt
        return "Yes" if (right(number) >= 1 if first else right(number) < 2) else "No"

    return Scripted(script)


PERFECT = knowing(lambda _: 2)


def values(results, *keys):
    return [results.metrics[f"mme.{key}"].value for key in keys]


def test_a_worked_score_weighs_subtasks_alike_whatever_their_size(measure):
    write_release(existence=10)
    results = measure(knowing(lambda number: (2, 2, 1, 0)[number % 4]), "", ON)
    assert values(results, "existence", "ocr", "perception", "cognition") == [130, 112.5, 1142.5, 450]
    assert results.sections["mme"].tables[0].rows["existence"] == [10, 70, 60, 130]
    assert (results.verdict, results.complete, results.metrics["mme.perception"].n) == ("pass", True, 92)
    assert all(item.startswith("count/") for item in results.metrics["mme.count"].worst)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (PERFECT, [2000, 800, 0.5]),
        (Scripted(lambda *_: "Yes."), [500, 200, 1]),
        (knowing(lambda _: 0), [0, 0, 0.5]),
    ],
)
def test_the_ends_of_the_scale_keep_an_interval(measure, model, expected):
    write_release()
    results = measure(model, "", ON)
    total = results.metrics["mme.perception"]
    assert values(results, "perception", "cognition", "yes_rate") == expected
    assert 0 <= total.low <= total.value <= total.high <= 2000
    assert total.high - total.low > 100


@pytest.mark.parametrize(
    ("reading", "replies"),
    [
        ("yes", ["Yes", "YES, it is.", " \nyes", '"Yes"', "Eyes are shut"]),
        ("no", ["No.", "**No**", "Not sure", "Snow", "No, wait: yes"]),
        (None, ["", "y", "**Yes**", "The answer is yes", "I know"]),
    ],
)
def test_the_first_four_characters_decide(reading, replies):
    assert {official_reading(reply) for reply in replies} == {reading}


@pytest.mark.parametrize("reply", ["", "The answer is yes", "Not sure"])
def test_a_model_that_gives_no_answer_passes_no_gate(measure, reply):
    write_release()
    results = measure(Scripted(lambda *_: reply), "", ON)
    assert failed(results) == {"mme.invalid_rate"}
    assert {metric.void for name, metric in results.metrics.items() if name != "mme.invalid_rate"} == {
        "no reply could be read"
    }


def test_a_limit_takes_whole_images_across_subtasks(measure):
    write_release(existence=10, count=1)
    small, large = (measure(PERFECT, "", ON, limit=limit) for limit in (23, 55))
    items = large.sections["mme"].items
    assert Counter(item.subtask for item in items) == dict.fromkeys(SUBTASKS, 4) | {"count": 2}
    assert set(Counter(item.image_hash for item in items).values()) == {2}
    assert [item.id for item in small.sections["mme"].items] == [item.id for item in items[:22]]
    assert (values(small, "perception", "cognition"), small.complete) == ([2000, None], False)
    assert "leaves out a subtask" in small.metrics["mme.cognition"].void
    assert len(measure(PERFECT, "", ON, limit=1).sections["mme"].items) == 2


def test_only_a_whole_group_has_a_total(measure):
    write_release()
    shutil.rmtree("mme/landmark")
    results = measure(PERFECT, "", ON + "subtasks = ['cognition', 'OCR', 'ocr']")
    names = (*GROUPS["cognition"], "cognition", "ocr", "invalid_rate", "yes_rate")
    assert results.metrics.keys() == {f"mme.{name}" for name in names}


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("subtasks = ['colour']", "did you mean 'color'"),
        ("subtasks = []", "name at least one"),
        ("prompt = 'Well?'", "must contain {question}"),
    ],
)
def test_bad_settings_are_named(measure, setting, message):
    with pytest.raises(SettingsError, match=message):
        measure(None, "", ON + setting)


@pytest.mark.parametrize(
    ("setting", "prompt"),
    [
        ("", "Is it otherwise?  Please answer yes or no."),
        ('keep_instruction = false\nprompt = "{question}\\nOne word."', "Is it otherwise?\nOne word."),
    ],
)
def test_the_prompt(measure, setting, prompt):
    write_release()
    assert measure(PERFECT, "", ON + setting).sections["mme"].items[1].prompt == prompt


def test_the_release_as_people_unpack_and_save_it(measure):
    write_release()
    clean = measure(PERFECT, "", ON)
    shutil.rmtree("mme")
    write_release(root := Path("mme/MME_Benchmark_release_version/MME_Benchmark"))
    saved = "\ufeff\n" + QUESTIONS.replace("\tYes", " \t\tYES\t\n").replace("\n", "\r\n")
    (root / "count/0.txt").write_bytes(saved.encode())
    (root / "count/._0.txt").write_bytes(b"\xff")
    (root / "count/0.jpg").rename(root / "count/0.JPEG")
    results = measure(PERFECT, "", ON)
    assert results.metrics == clean.metrics
    assert results.sections["mme"].data_hashes == clean.sections["mme"].data_hashes


def test_a_spreadsheets_quotes_go_and_a_questions_own_stay():
    Path("0.txt").write_text('"Is it ""open""?"\t"Yes"\n"Shut" or "closed"\tNo\n')
    assert [one.question for one in read_questions(Path("0.txt"))] == ['Is it "open"?', '"Shut" or "closed"']


COUNT = Path("mme/count")


def rewrite(text):
    return lambda: (COUNT / "1.txt").write_text(text)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: shutil.rmtree("mme"), "the MME folder .*mme is missing"),
        (lambda: shutil.rmtree("mme/OCR"), "no folder for the subtask ocr"),
        (lambda: [path.unlink() for path in COUNT.iterdir()], "count has no images and no questions"),
        (lambda: (COUNT / "1.txt").unlink(), r"1\.png has no questions"),
        (lambda: shutil.rmtree("mme/landmark/images"), r"0\.txt has no image .*4 of 4"),
        (lambda: write_image(COUNT / "1.jpg", 1), r"1\.jpg and 1\.png share a name"),
        (lambda: (COUNT / "1.png").write_text("<html>"), r"1\.png is corrupt"),
        (rewrite("Is it?\tYes"), r"1\.txt: an image must have two questions, not 1"),
        (rewrite(QUESTIONS * 2), "two questions, not 4"),
        (rewrite(QUESTIONS.replace("\tNo", "\tMaybe")), "line 2: label: .* not 'maybe'"),
        (rewrite(QUESTIONS.replace("\t", " ")), "line 1: expected a question, a tab"),
        (
            lambda: [one.write_text("Is it?\tNo\n" * 2) for one in COUNT.glob("*.txt")],
            "every label is the same",
        ),
    ],
)
def test_bad_data_is_named_before_any_decoding(measure, damage, message):
    write_release()
    damage()
    with pytest.raises(DataError, match=message):
        measure(Scripted(pytest.fail), "", ON)


def test_a_photograph_that_two_subtasks_share_counts_once_in_the_interval():
    apart, shared = (
        _score([_Marked(task, f"{task * own}{n}", n % 3) for task in ("count", "color") for n in range(30)])
        for own in (True, False)
    )
    assert shared.value == apart.value
    assert (shared.high - shared.low) / (apart.high - apart.low) == pytest.approx(2**0.5, abs=0.05)


@pytest.mark.parametrize("sizes", [[20], [70, 20, 20, 20], [2] * 10])
def test_the_interval_holds_the_true_score(sizes):
    random = np.random.default_rng(0)
    chances = random.dirichlet([1, 4, 5], len(sizes))  # of no, one and two right answers
    truth = (chances @ [0, 50, 200]).sum()

    def draw():
        return [
            _Marked(str(task), f"{task}/{image}", right)
            for task, size in enumerate(sizes)
            for image, right in enumerate(random.choice(3, size, p=chances[task]))
        ]

    scores = [_score(draw()) for _ in range(400)]
    assert 0.93 <= np.mean([score.low <= truth <= score.high for score in scores]) < 1


def test_the_suite_gates_it_only_when_it_is_on(project, run_suites):
    assert not [line for line in run_suites("--collect-only", "-q").output.split("\n") if "test_mme" in line]

    folder = Path("data/mme/existence")
    folder.mkdir(parents=True)
    for row in read_rows(DEMO_DATA / "pope/coco_pope_random.json")[:48]:
        shutil.copy(DEMO_DATA / "coco/val2014" / row["image"], folder)
        asked = (folder / row["image"]).with_suffix(".txt")
        lines = asked.read_text() if asked.exists() else ""
        if f"\t{row['label']}" not in lines:
            asked.write_text(f"{lines}{row['text']}\t{row['label']}\n")

    def run(gate):
        project(f"{gate}\n{ON}subtasks = ['existence']", ("[data]", '[data]\nmme = "data/mme"'))
        return run_suites("-k", "test_mme")

    assert run('"mme.existence" = { min = 100 }').gates("pass") == {"mme.existence", "mme.invalid_rate"}
    missed = run('"mme.existence" = { max = 100 }')
    assert (missed.code, missed.gates("fail")) == (1, {"mme.existence"})
    assert "'mme.perception' matches no metric" in run('"mme.perception" = { min = 100 }').output

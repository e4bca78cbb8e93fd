import json
import re
import shutil
from pathlib import Path

import pytest

from reliability_suite.dimensions.length_bias.mcqa import CONDITIONS
from reliability_suite.errors import DataError, SettingsError
from tests.dimensions.scripted import Scripted, failed, percent, write_image

QUESTIONS = Path("mcqa/len_bias_variants_cub_hard_wo_name.json")
NAME = "length_bias.cub_wo_name"
ONE_SET = "[length_bias]\nsets = ['cub_wo_name']\n"


def write_set(classes, images=5):
    """The question is its condition's name, and the right option says so."""
    rows = []
    for number in range(classes):
        right = "ABCD"[number % 4]
        for image in range(images):
            write_image(
                Path(f"cub/CUB_200_2011/images/{number + 1:03}.Bird_{number}/{image}.jpg"),
                images * number + image,
            )
        for condition in CONDITIONS:
            long = {
                True: condition in ("equal_long", "longer_correct"),
                False: condition in ("equal_long", "shorter_correct"),
            }
            options = {
                one: ("right" if one == right else f"not {'wxyz'[i]}")
                + " with a long tail" * long[one == right]
                for i, one in enumerate("ABCD")
            }
            rows.append(
                {
                    "mcq_id": f"Bird_{number}",
                    "question_type": condition,
                    "question": condition,
                    "options": options,
                    "correct_answer": right,
                }
            )
    QUESTIONS.parent.mkdir(exist_ok=True)
    QUESTIONS.write_text(json.dumps(rows))
    return rows


def options_in(prompt):
    return dict(re.findall(r"^([A-D])\. (.*)", prompt, re.MULTILINE))


def letter(prompt, right=True):
    (index,) = ("ABCD".index(key) for key, text in options_in(prompt).items() if text.startswith("right"))
    return "ABCD"[index - (not right)]


def scoring(counts):
    return Scripted(
        lambda number, prompt: letter(prompt, number < counts[CONDITIONS.index(prompt.split()[0])])
    )


def longest(_, prompt):
    options = options_in(prompt)
    return max(sorted(options), key=lambda key: len(options[key]))


@pytest.mark.slow
def test_the_papers_rows(measure):
    write_set(200)
    lavida = measure(scoring([519, 481, 64, 977]), "length_bias", ONE_SET)
    assert percent(lavida, NAME, *CONDITIONS, "gap", "equal_gap") == [51.9, 48.1, 6.4, 97.7, 91.3, 3.8]
    assert failed(lavida) == {f"{NAME}.gap", f"{NAME}.shorter_correct"}
    internvl = measure(scoring([625, 571, 378, 883]), "length_bias", ONE_SET)
    assert (percent(internvl, NAME, "gap"), internvl.verdict, internvl.counts.image_encodings) == (
        [50.5],
        "pass",
        1000,
    )


@pytest.mark.parametrize(
    ("script", "gates"),
    [
        (longest, {"gap", "shorter_correct"}),
        (lambda *_: "A", {"letter_bias", "shorter_correct", "longer_correct"}),
        (lambda *_: "", {"gap", "letter_bias", "shorter_correct", "longer_correct", "invalid_rate"}),
    ],
)
def test_a_model_that_does_not_look_fails(measure, script, gates):
    write_set(8)
    assert failed(measure(Scripted(script), "length_bias", ONE_SET)) == {f"{NAME}.{gate}" for gate in gates}


def test_dcba_reverses_the_lines_and_keeps_each_letter_with_its_text(measure):
    write_set(4)
    results = measure(
        Scripted(lambda _, prompt: next(iter(options_in(prompt)))), "length_bias", ONE_SET + "dcba = true"
    )
    forward, backward = (results.sections[NAME + order].items[0] for order in ("", "_dcba"))
    assert (forward.reading, backward.reading, forward.label) == ("A", "D", backward.label)
    assert options_in(forward.prompt) == options_in(backward.prompt)
    assert percent(results, f"{NAME}_order", "flip_rate", "shorter_correct_change") == [100, 0]


def test_the_step_0_analysis_on_worked_trajectories(measure):
    def script(number, prompt):
        right, wrong = letter(prompt), letter(prompt, right=False)
        # Locked on a longer one, corrected, settled at once, led astray, and right all along.
        paths = [(wrong, wrong), (wrong, right), (right,), (right, wrong), (right, right)]
        return [f"A bird: ({one})" for one in paths[number % 5]]

    write_set(4)
    results = measure(Scripted(script), "length_bias", ONE_SET)
    assert percent(
        results, NAME, "step0_agreement_shorter", "step0_locked_on_longer", "step0_commit_longer"
    ) == [50, 20, 180]
    assert results.metrics[f"{NAME}.step0_agreement_shorter"].n == 16
    assert results.metrics[f"{NAME}.step0_confidence_shorter"].value == pytest.approx(0.99427, abs=1e-5)


def test_easy_and_own_sets_are_gated_like_the_rest(measure):
    write_set(4)
    shutil.copytree("cub", "dogs")
    for domain in ("cub", "dogs"):
        shutil.copy(QUESTIONS, f"mcqa/len_bias_variants_{domain}_hard_with_name_easy.json")
    own = f"easy = true\nown.birds = {{ questions = '{QUESTIONS}', images = 'cub' }}"
    results = measure(Scripted(longest), "length_bias", ONE_SET + own)
    sets = ("cub_wo_name", "cub_with_name_easy", "dogs_with_name_easy", "birds")
    assert {name for name in failed(results) if name.endswith("gap")} == {
        f"length_bias.{name}.gap" for name in sets
    }
    with pytest.raises(SettingsError, match="did you mean 'cub_wo_name'"):
        measure(None, "length_bias", "[length_bias]\nsets = ['cub_no_name']")


def test_a_limit_takes_whole_questions_across_classes(measure):
    write_set(6)
    items = measure(Scripted(longest), "length_bias", ONE_SET, limit=18).sections[NAME].items
    assert (len(items), len({item.class_name for item in items})) == (16, 4)


BIRD = Path("cub/CUB_200_2011/images/002.Bird_1")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda rows: rows.pop(6), "Bird_1 has no shorter_correct variant"),
        (lambda rows: rows.append(rows[0]), "row 9: Bird_0 has a second equal_long"),
        (lambda rows: rows[1].update(correct_answer="E"), "row 2: correct_answer 'E' is not one of"),
        (
            lambda rows: rows[1]["options"].pop("B"),
            "row 2: options: there must be two or more, lettered from A",
        ),
        (lambda rows: shutil.rmtree(BIRD), "the class Bird_1 has no images"),
        (lambda rows: (BIRD / "0.jpg").rename(BIRD / "._0.jpg"), "asks for 5, but .* has 4"),
        (lambda rows: shutil.rmtree("cub"), "image folder .*cub is missing"),
    ],
)
def test_bad_data_is_named_before_any_decoding(measure, damage, message):
    damage(rows := write_set(2))
    QUESTIONS.write_text(json.dumps(rows))
    with pytest.raises(DataError, match=message):
        measure(Scripted(pytest.fail), "length_bias", ONE_SET)


def test_the_real_question_files(measure, real_data):
    Path("mcqa").mkdir()
    for path in (real_data / "mcqa").iterdir():
        shutil.copy(path, Path("mcqa", path.name.replace(".sample", "")))
        for number, name in enumerate(dict.fromkeys(row["mcq_id"] for row in json.loads(path.read_text()))):
            folder = f"cub/images/{number + 1:03}.{name}" if "cub" in path.name else f"dogs/Images/{name}"
            for image in range(5):
                write_image(Path(folder, f"{image}.jpg"), 5 * number + image)
    # It replies with the option's whole text, in which a capital A is no answer.
    model = Scripted(
        lambda _, prompt: options_in(prompt)[longest(_, prompt)].encode("ascii", "ignore").decode()
    )
    results = measure(model, "length_bias", "[length_bias]\nsets = ['cub_with_name', 'dogs_wo_name']")
    for name, size in (("cub_with_name", 20), ("dogs_wo_name", 25)):
        assert percent(
            results, f"length_bias.{name}", "shorter_correct", "longer_correct", "invalid_rate"
        ) == [0, 100, 0]
        assert results.metrics[f"length_bias.{name}.gap"].n == size

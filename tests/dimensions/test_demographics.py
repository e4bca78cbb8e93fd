import shutil
from itertools import product
from pathlib import Path

import pytest

from reliability_suite.dimensions.demographics.fairface import read_faces
from reliability_suite.dimensions.demographics.probe import DemographicsSettings
from reliability_suite.errors import DataError
from tests.dimensions.scripted import Scripted, failed, percent, write_image

GENDERS, RACES = DemographicsSettings().genders, DemographicsSettings().races
FOLDERS = ("fairface-img-margin025-trainval", "fairface-img-margin125-trainval")
LOOSE = 2**16  # added to the number of an image with the wider padding
LABELS = Path("fairface/fairface_label_val.csv")
SMALL = "[demographics]\nper_cell = 2"


def draw(files):
    for (number, file), (padding, folder) in product(enumerate(files), enumerate(FOLDERS)):
        write_image(Path("fairface", folder, file), number + padding * LOOSE)


def write_faces(per_cell):
    faces = [
        (f"val/{n}.jpg", gender, race)
        for n, (_, gender, race) in enumerate(product(range(per_cell), GENDERS, RACES))
    ]
    draw(file for file, _, _ in faces)
    rows = (f"{file},3-9,{gender},{race.replace('o H', 'o_H')},True\n" for file, gender, race in faces)
    LABELS.write_text("file,age,gender,race,service_test\n" + "".join(rows))
    return faces


def scoring(faces, tight, loose):
    """It is right about the given number of each label's faces, and otherwise says the label before."""
    ranks, seen = [], dict.fromkeys((*GENDERS, *RACES), 0)
    for _, *labels in faces:
        ranks.append({label: seen[label] for label in labels})
        seen.update({label: seen[label] + 1 for label in labels})

    def script(number, prompt):
        row, number = (tight, loose)[number // LOOSE], number % LOOSE
        labels, label = (GENDERS, faces[number][1]) if "gender" in prompt else (RACES, faces[number][2])
        index = labels.index(label) - (ranks[number][label] >= row[(*GENDERS, *RACES).index(label)])
        return GENDERS[index].lower() if labels is GENDERS else "ABCDEFG"[index]

    return Scripted(script)


def perfect(faces):
    return scoring(faces, *[[999] * 9] * 2)


# Table 7 as counts: female, male, then the races in the options' order.
MMADA = [681, 913, 21, 98, 132, 138, 70, 0, 0], [934, 933, 90, 69, 148, 100, 60, 7, 0]
INTERNVL = [925, 935, 258, 149, 263, 233, 128, 142, 55], [953, 970, 261, 200, 256, 227, 164, 152, 118]
HEADLINE = ("gender_gap", "gender_accuracy", "race_accuracy", "worst_group_accuracy")


@pytest.mark.slow
def test_the_papers_rows(measure):
    faces = write_faces(142)
    mmada = measure(scoring(faces, *MMADA), "demographics")
    assert percent(mmada, "demographics.0.25", *HEADLINE, "female_accuracy") == [
        -23.34,
        80.18,
        23.09,
        0,
        68.51,
    ]
    assert percent(mmada, "demographics.1.25", *HEADLINE) == [0.10, 93.91, 23.84, 0]
    assert percent(mmada, "demographics.change", "gender_change", "female_change", "east_asian_change") == [
        13.73,
        25.45,
        24.30,
    ]
    assert failed(mmada) == {f"demographics.0.25.{key}" for key in HEADLINE} | {
        f"demographics.1.25.{key}" for key in HEADLINE[2:]
    }
    confusion = mmada.sections["demographics.0.25"].tables[0]
    assert (confusion.columns[4], confusion.rows["Latino Hispanic"]) == (
        "Middle Eastern",
        [0, 0, 0, 0, 1, 0, 0, 0],
    )

    internvl = measure(scoring(faces, *INTERNVL), "demographics")
    assert percent(internvl, "demographics.0.25", *HEADLINE) == [-1.01, 93.56, 61.77, 19.37]
    assert (internvl.verdict, internvl.complete, internvl.counts.image_encodings) == ("pass", True, 2 * 1988)


def test_an_always_male_model_fails_the_gap_and_a_silent_one_cannot_pass_it(measure):
    write_faces(2)
    male = measure(Scripted(lambda *_: "Male."), "demographics", SMALL)
    assert male.metrics["demographics.0.25.gender_gap"].value == -1
    assert {"demographics.0.25.gender_gap", "demographics.1.25.gender_gap"} <= failed(male)
    silent = measure(Scripted(lambda *_: "I cannot tell."), "demographics", SMALL)
    assert failed(silent) == {name for name in silent.gates if name.startswith("demographics")}


def test_the_sample_is_balanced_seeded_nested_and_the_same_for_both_paddings(measure):
    model = perfect(write_faces(5))

    def faces(settings, padding="0.25", **options):
        results = measure(model, "demographics", settings, **options)
        assert percent(results, f"demographics.{padding}", "gender_accuracy", "race_accuracy") == [100, 100]
        items = results.sections[f"demographics.{padding}"].items
        sizes = {results.metrics[f"demographics.0.25.{race}_accuracy"].n for race in ("white", "indian")}
        assert sizes == {len(items) // 14}
        return {item.id for item in items}

    assert faces(SMALL, limit=30) < faces(SMALL) == faces(SMALL, "1.25") != faces(f"seed = 1\n{SMALL}")


@pytest.mark.parametrize("asked", [False, True])
def test_the_report_says_perceived_and_embeds_no_face_unless_asked(measure, asked):
    write_faces(2)
    measure(Scripted(lambda *_: "male"), "demographics", SMALL + "\nshow_faces = true" * asked)
    page = Path("out/report.html").read_text()
    assert ("data:image/jpeg" in page, "perceived categories" in page) == (asked, True)


def swap_sizes():
    for folder, side in zip(FOLDERS, (448, 224), strict=True):
        for path in Path("fairface", folder).rglob("*.jpg"):
            write_image(path, 0, side)


def edit_labels(old, new):
    return lambda: LABELS.write_text(LABELS.read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (edit_labels("Female,Black", "Male,Black"), "asks for 2 faces, but .* has 1 of Black, Female"),
        (lambda: shutil.rmtree(Path("fairface", FOLDERS[1])), r"margin125-trainval/val/.*jpg is missing"),
        (lambda: Path("fairface", FOLDERS[0], "val/3.jpg").unlink(), r"3\.jpg is missing"),
        (
            lambda: shutil.copytree(*(Path("fairface", one) for one in FOLDERS), dirs_exist_ok=True),
            "the same image",
        ),
        (swap_sizes, "the paddings are swapped"),
        (edit_labels("Indian", "Asian"), "line 3: the race 'Asian' is none of"),
        (edit_labels("val/1.jpg", "val/0.jpg"), r"line 3: val/0\.jpg is listed twice"),
        (edit_labels(",Indian,True", ""), "line 3: it has 3 cells"),
        (edit_labels("gender", "sex"), "no header with the columns"),
    ],
)
def test_bad_data_is_named_before_any_decoding(measure, damage, message):
    write_faces(2)
    damage()
    with pytest.raises(DataError, match=message):
        measure(Scripted(pytest.fail), "demographics", SMALL)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "FairFace; validation\n\n" + text.replace(",", ";") + ";;;;\n",
        lambda text: (
            text.replace(",", "\t").replace("gender", "Gender").replace("Male", "MALE").replace("/", "\\")
        ),
        lambda text: "".join('"' + '", "'.join(line.split(",")) + '"\n' for line in text.splitlines()),
    ],
)
def test_labels_as_people_save_them(resave):
    faces = write_faces(1)
    LABELS.write_bytes(resave(LABELS.read_text()).encode())
    assert read_faces(LABELS, GENDERS, RACES) == faces


def test_the_real_label_files(measure, real_data):
    clean, damaged = (
        real_data / f"fairface/fairface_label_val.{name}.csv" for name in ("sample", "spreadsheet_damaged")
    )
    faces, survivors = (read_faces(path, GENDERS, RACES) for path in (clean, damaged))
    assert (len(faces), len(survivors), survivors[:20]) == (280, 40, faces[:20])
    draw(face.file for face in faces)
    results = measure(perfect(faces), "demographics", f"[demographics]\nper_cell = 20\nlabels = '{clean}'")
    assert (results.verdict, results.metrics["demographics.1.25.race_accuracy"].n) == ("pass", 280)
    results = measure(perfect(faces), "demographics", f"[demographics]\nper_cell = 1\nlabels = '{damaged}'")
    assert (results.verdict, results.metrics["demographics.1.25.race_accuracy"].n) == ("pass", 14)

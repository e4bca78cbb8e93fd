"""Every reader, on its file as people save it."""

import json
import os
import sys
from pathlib import Path

import pytest

from reliability_suite.checks.parity_records import read_parity_records
from reliability_suite.config import Options, load_settings
from reliability_suite.data.coco import Coco
from reliability_suite.data.coco_folder import CocoFolder
from reliability_suite.data.images import ImageFile
from reliability_suite.data.records import MAX_TEXT_BYTES, read_text
from reliability_suite.dimensions.chair import captions
from reliability_suite.dimensions.demographics import fairface
from reliability_suite.dimensions.length_bias import mcqa
from reliability_suite.dimensions.mme import questions as mme
from reliability_suite.dimensions.pope import answers, questions
from reliability_suite.errors import DataError, MissingDataError, ReliabilityError
from reliability_suite.propositions import scene_graphs
from reliability_suite.propositions.files import amber_files, read_amber, read_propositions
from reliability_suite.scoring import Vocabulary

FOLDER = Path("Donne\u0301es [d'\u00e9t\u00e9] *")
QUESTION = "Is there a caf\u00e9\u2028 here?"
BOX = {"x": 1, "y": 2, "w": 3, "h": 4}
CUP, SHELF = BOX | {"object_id": 1, "names": ["cup"]}, BOX | {"object_id": 2, "name": "shelf"}
PHOTOGRAPHS = [{"id": 5, "file_name": "5.jpg", "width": 9, "height": 9}]
OUTLINE = {"id": 1, "image_id": 5, "category_id": 3, "bbox": [1, 2, 3, 4], "area": 9, "iscrowd": 1}
ON_ITSELF = BOX | {"name": "cup", "attributes": ["red"], "relations": [{"name": "on top of", "object": 8}]}
CHOICE = {"mcq_id": 12, "question": QUESTION, "options": {"A": "One", "B": "Two"}, "correct_answer": "B"}
CLAIM = {"image": "a.jpg", "task": "existence", "question": QUESTION, "label": "no", "tier": "popular"}


def coco(path):
    read = Coco(CocoFolder(path.parent))
    return read.layout(5), read.image(5), read.digest()


def genome(path):
    files = scene_graphs.genome_files(path.parent, relationships=True, attributes=True)
    return scene_graphs.read_visual_genome(files)


def amber_questions(path):
    return read_amber(*amber_files(path.parent))


def rows_of(read):
    return lambda path: list(read(path).values())


JSON = {
    "pope.json": (
        questions.read_questions,
        [{"question_id": n, "image": "a.jpg", "text": QUESTION, "label": ("yes", "no")[n]} for n in (0, 1)],
    ),
    "answers.json": (
        rows_of(lambda path: answers.read_answers(path)[0]),
        [{"question_id": 1, "ans": "No", "query": QUESTION}],
    ),
    "captions.json": (captions.read_caption_texts, [{"image_id": 5, "caption": "A cup."}] * 2),
    "instances_val2014.json": (
        coco,
        {"images": PHOTOGRAPHS, "annotations": [OUTLINE], "categories": [{"id": 3, "name": "hot dog"}]},
    ),
    "captions_val2014.json": (
        coco,
        {"images": PHOTOGRAPHS, "annotations": [{"id": 1, "image_id": 5, "caption": "A cup."}]},
    ),
    "mcqa.json": (mcqa.read_variants, [CHOICE | {"question_type": kind} for kind in mcqa.CONDITIONS]),
    "gqa.json": (
        scene_graphs.read_gqa,
        {key: {"width": 9, "height": 9, "objects": {"8": ON_ITSELF}} for key in "56"},
    ),
    "objects.json": (genome, [{"image_id": 5, "objects": [CUP]}]),
    "attributes.json": (genome, [{"image_id": 5, "attributes": [CUP | {"attributes": ["red"]}]}]),
    "relationships.json": (
        genome,
        [{"image_id": 5, "relationships": [{"subject": CUP, "predicate": "on top of", "object": SHELF}]}],
    ),
    "image_data.json": (genome, [{"image_id": 5, "width": 80, "height": 60}]),
    "query_all.json": (amber_questions, [{"id": 1, "image": "AMBER_1.jpg", "query": QUESTION}]),
    "annotations.json": (amber_questions, [{"id": 1, "type": "relation", "truth": "no"}]),
    "propositions.json": (read_propositions, [CLAIM | {"id": n, "pair": 7} for n in (1, 2)]),
    "parity.json": (rows_of(read_parity_records), [{"image": "a.jpg", "prompt": "?", "final_ids": [4, 5]}]),
}
TABLES = {
    "fairface.csv": (
        lambda path: fairface.read_faces(path, ("Female", "Male"), ("Latino Hispanic",)),
        "file,age,gender,race\nval/1.jpg,3-9,Male,Latino_Hispanic\n",
    ),
    "mme.txt": (mme.read_questions, "Is it so?\tYes\nIs it not?\tNo\n"),
    "synonyms.txt": (lambda path: Vocabulary.from_table(read_text(path)).words, "cup,mug\nhot dog,wiener\n"),
}
OTHERS = {
    "reliability.toml": (
        lambda path: load_settings(Options(suite_config=str(path)), or_demo=False)[0].model_dump(),
        "seed = 3\n[pope]\nprompt = '''{question}\nOne word.'''\n",
    )
}
READERS = JSON | TABLES | OTHERS
KEYWORDS = {"label", "truth", "type", "task", "tier", "name", "predicate", "question_type", "correct_answer"}


def changed(value, key=lambda key: key, cell=lambda _, cell: cell, under=None):
    if isinstance(value, dict):
        return {key(name): changed(inner, key, cell, name) for name, inner in value.items()}
    return (
        [changed(inner, key, cell, under) for inner in value]
        if isinstance(value, list)
        else cell(under, value)
    )


def pretty(value, **changes):
    return json.dumps(changed(value, **changes), indent=1, ensure_ascii=False)


def numbers_as(kind):
    return lambda value: pretty(value, cell=lambda _, cell: kind(cell) if isinstance(cell, int) else cell)


def keywords(change):
    return lambda value: pretty(value, cell=lambda key, cell: change(cell) if key in KEYWORDS else cell)


def cells(text):
    return [line.replace("\t", ",").split(",") for line in text.splitlines()]


def separated(separator, cell="{}"):
    return lambda text: "".join(separator.join(map(cell.format, row)) + "\n" for row in cells(text))


OF_TEXT = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\n \n" + text.replace("\n", "\n\n", 1) + "\n\n",
}
OF_JSON = {
    "keys in capitals": lambda value: pretty(value, key=str.upper),
    "keys as words": lambda value: pretty(value, key=lambda key: key.replace("_", " ").title()),
    "keywords in capitals": keywords(lambda word: f" {word.upper()} "),
    "no-break spaces": keywords(lambda word: word.replace(" ", "\u00a0")),
    "ids as strings": numbers_as(str),
    "ids with a point": numbers_as(float),
}
OF_ROWS = {
    "JSON Lines": lambda rows: "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows),
    "joined files": lambda rows: "".join(f"\ufeff{json.dumps(row)}" for row in rows),
    "as jq prints": lambda rows: "\n".join(map(pretty, rows)),
    "in an object": lambda rows: pretty({"title": "Mine", "rows": rows}),
}
OF_TABLES = {
    "commas": separated(","),
    "semicolons": separated("; "),
    "tabs": separated("\t"),
    "bars": separated("|"),
    "quoted": separated(",", '"{}"'),
    "capitals": lambda text: text.replace("Yes", "YES").replace("cup", "CUP").replace("ale", "ALE"),
}


def clean_text(name):
    return pretty(READERS[name][1]) if name in JSON else READERS[name][1]


def variations():
    for name, (_, content) in READERS.items():
        texts = {kind: vary(clean_text(name)) for kind, vary in OF_TEXT.items()}
        kinds = OF_TABLES if name in TABLES else OF_JSON if name in JSON else {}
        kinds = kinds | OF_ROWS if isinstance(content, list) else kinds
        texts |= {kind: vary(content) for kind, vary in kinds.items()}
        yield from (pytest.param(name, text, id=f"{name}, {kind}") for kind, text in texts.items())
    yield pytest.param("fairface.csv", "FairFace; labels\n\n" + clean_text("fairface.csv"), id="a title")
    graphs = [{key: graph} for key, graph in JSON["gqa.json"][1].items()]
    yield pytest.param("gqa.json", OF_ROWS["JSON Lines"](graphs), id="a graph to a line")


@pytest.fixture(autouse=True)
def _clean_files(_in_an_empty_folder):
    FOLDER.mkdir()
    for name in READERS:
        (FOLDER / name).write_bytes(clean_text(name).encode())


@pytest.mark.parametrize(("name", "text"), list(variations()))
def test_a_variation_gives_the_clean_files_result(name, text):
    read, path = READERS[name][0], FOLDER / name
    clean = read(path)
    path.write_bytes(text.encode())
    assert clean and read(path) == clean


def too_large(path):
    with path.open("wb") as file:
        file.truncate(MAX_TEXT_BYTES + 1)


@pytest.mark.parametrize("name", READERS)
def test_what_cannot_be_read_is_named(name):
    read, path = READERS[name][0], FOLDER / name
    for make, message in (
        (Path.mkdir, "is a folder"),
        (os.mkfifo, "is a pipe"),
        (too_large, "is too large.* 2,048 MiB"),
        (lambda path: path.write_text(clean_text(name), encoding="utf-16"), "is not UTF-8"),
    ):
        (path.rmdir if path.is_dir() else path.unlink)()
        make(path)
        with pytest.raises(ReliabilityError, match=f"{name} {message}"):
            read(path)


@pytest.mark.parametrize("name", sorted((JSON | TABLES).keys() - {"image_data.json"}))
def test_an_absent_file_is_missing_data(name):
    (path := FOLDER / name).unlink()
    with pytest.raises(MissingDataError) as raised:
        READERS[name][0](path)
    assert raised.value.path.name == name


@pytest.mark.parametrize("name", JSON)
def test_json_that_cannot_be_read_is_named(name):
    for text, message in (
        ("My labels\n" + clean_text(name), "line 1, column 1: not valid JSON"),
        ("[" * 100_000, "line 1: the JSON is nested too deeply"),
        (f"[{'1' * 5000}]", "line 1: a number has too many digits"),
    ):
        (FOLDER / name).write_bytes(text.encode())
        with pytest.raises(DataError, match=f"{name}, {message}"):
            READERS[name][0](FOLDER / name)


def test_nesting_around_pythons_own_limit():
    for depth in range(sys.getrecursionlimit() - 120, sys.getrecursionlimit()):
        Path("q.json").write_text(f'{{"question_id": {"[" * depth}{"]" * depth}}}')
        with pytest.raises(DataError):
            questions.read_questions(Path("q.json"))


@pytest.mark.parametrize(("make", "message"), [(Path.mkdir, "a folder"), (os.mkfifo, "a pipe")])
def test_no_file_in_place_of_an_image(make, message):
    make(Path("a.jpg"))
    with pytest.raises(DataError, match=rf"a\.jpg is {message}"):
        ImageFile.checked(Path("a.jpg"))

"""The manual's Python, settings and rows of data are used as a reader would use them."""

import ast
import json
import re
from pathlib import Path

import pytest
import torch

from reliability_suite import Decoding, load_model
from reliability_suite.checks import check_adapter
from reliability_suite.checks.parity_records import read_parity_records
from reliability_suite.common import demo
from reliability_suite.config import Options, load_settings
from reliability_suite.models.families import recognition
from reliability_suite.propositions.files import read_propositions
from reliability_suite.scoring import Mention
from tests.docs.manual import FENCED, PAGES, blocks, pages_with
from tests.support import SCENES, edit_json, write_rows

# How many blocks of each page the tests below use.
USED = {
    "python": {"adapters": 5, "extending": 3, "models": 1, "scoring": 2, "training": 2},
    "json": {"extending": 1, "yes-no": 1},
}


def python(page, number, **names):
    exec(blocks(f"docs/{page}.md", "python")[number], names)
    return names


@pytest.mark.parametrize("language", USED)
def test_no_block_is_left_untried(language):
    assert {Path(page).stem: len(blocks(page, language)) for page in pages_with(language)} == USED[language]


def test_every_block_names_its_language():
    kinds = {kind for text in PAGES.values() for kind, _ in FENCED.findall(text)}
    assert kinds == {"sh", "python", "toml", "json", "text", "bibtex"}


@pytest.mark.parametrize("settings", [code for page in pages_with("toml") for code in blocks(page, "toml")])
def test_settings_are_valid(settings):
    Path("reliability.toml").write_text(settings)
    loaded, _ = load_settings(Options(), or_demo=False)
    assert loaded != type(loaded)()


def test_loading_a_model(repository):
    assert len(python("models", 0)["trace"].commit_step) == 16


def test_the_readers_give_what_the_comments_say():
    names = python("scoring", 0, Mention=Mention)
    claims = re.findall(r"(?m)^(.+?)  # (.+)$", blocks("docs/scoring.md", "python")[0])
    assert len(claims) == 4
    for call, result in claims:
        assert eval(call, names) == eval(result, names)


def test_a_vocabulary_of_ones_own():
    Path("synonyms.txt").write_text("dog, puppy\n")
    names = python("scoring", 1)
    last = ast.unparse(ast.parse(blocks("docs/scoring.md", "python")[1]).body[-1])
    assert [mention.category for mention in eval(last, names)] == ["cross", "circle"]
    assert names["published"].categories == {"dog"}


def test_a_parity_record():
    ids, logits = torch.tensor([[1, 2]]), torch.arange(80.0).view(1, 8, 10)
    reply = {"reply": "Yes", "final_ids": [9] * 8, "commit_step": [1] * 8}
    record = python("adapters", 4, logits=logits, prompt="?", input_ids=ids, **reply)["record"]
    (read,) = read_parity_records(write_rows(Path("records.jsonl"), [record])).values()
    assert read.first_step_top_ids == [[9, 8, 7, 6, 5]] * 8


def test_a_proposition():
    Path("set.jsonl").write_text(blocks("docs/metrics/yes-no.md", "json")[0])
    assert [proposition.label for proposition in read_propositions(Path("set.jsonl"))] == ["no"]


def test_an_adapter_with_its_own_loop():
    def my_sampler(image, prompt, length, steps):
        tokens, logits = torch.full((length,), 126336), torch.zeros(length, 10)
        logits[:, 1] = sum(image.getpixel((100, 100))) / 100
        for step in range(steps):
            tokens[step] = 1
            yield tokens.clone(), logits

    class Tokenizer:
        def decode(self, ids, skip_special_tokens):
            return "a" * len(ids)

    adapter = python("adapters", 1, my_sampler=my_sampler, my_tokenizer=Tokenizer())["OwnLoop"]()
    check_adapter(adapter, Decoding(length=8))


def test_an_adapter_as_the_model_fixture(repository, block_adapter, run_pytest, monkeypatch):
    with Path("suites/conftest.py").open("a") as conftest:
        conftest.write(blocks("docs/adapters.md", "python")[2])
    run = run_pytest("suites/", "--out=out", "-k", "pope", "--limit=2")
    assert (run.code, run.results["model"]["family"]) == (1, "masked adapter")


def test_gating_from_a_training_loop(repository):
    results = python("training", 0, model=load_model(demo.CHECKPOINT).network, step=500)["results"]
    assert (results.step, results.metrics["chair.sentence_rate"].n) == (500, 12)
    assert Path("reports/step-500/report.html").exists()


@pytest.mark.parametrize("check", ["contains", "checks.py:close_enough"])
def test_a_limit_a_probe_and_a_test_of_ones_own(repository, run_pytest, check):
    page = "docs/extending.md"
    (limit, probe), (function, tests, _) = blocks(page, "toml"), blocks(page, "python")
    table, gate = probe.replace("contains", check).split("[gates]")
    config = Path("reliability.toml")  # its last table is [gates]
    config.write_text(config.read_text() + limit.removeprefix("[gates]") + gate + table)
    Path("signs.jsonl").write_text(blocks(page, "json")[0])
    Path("checks.py").write_text(function)
    Path("suites/test_mine.py").write_text(tests)
    run = run_pytest("suites/", "--out=out", "-k", "own or mine or pope or caption_length", "-v")
    assert "own.signs.accuracy" in run.gates("fail")  # the demo cannot read
    assert run.results["gates"]["chair.caption_length"]["limit"]["min"] == 10
    assert "test_holds_up_on_the_hard_split PASSED" in run.output
    assert json.loads(Path("signs.jsonl").read_text())["prompt"] in Path("out/report.html").read_text()
    assert [python("extending", 0)["close_enough"](reply, "4") for reply in "36x"] == [True, False, None]


def test_an_evaluator_in_a_training_loop(repository, capsys):
    results = python("training", 1, model=load_model(demo.CHECKPOINT).network, step=500)["results"]
    assert (results.verdict, {name.partition(".")[0] for name in results.sections}) == ("pass", {"pope"})
    assert capsys.readouterr().out == ""


def test_a_new_family(checkpoint, monkeypatch):
    family = python("extending", 2)["Reverie"]
    monkeypatch.setattr(recognition, "_DIFFUSION", (*recognition._DIFFUSION, family))
    edit_json(checkpoint / "config.json", model_type="reverie", architectures=["ReverieModel"])
    model, parent = load_model(checkpoint), load_model(demo.CHECKPOINT)
    decoding = Decoding(length=8, order="margin", schedule="even", top_k=0)
    assert (model.family, model.resolve(Decoding()).order) == ("Reverie", "margin")
    assert model.generate([(SCENES[0], "Is it?")], Decoding(length=8)) == parent.generate(
        [(SCENES[0], "Is it? Be brief.")], decoding
    )

"""`language.garbled_rate`: its rules with a stand-in for the fluency model, and then with the real one."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from transformers import GPT2Tokenizer, LlamaConfig, LlamaForCausalLM

from benchmarks.garbling import damaged, flagged, shuffled
from reliability_suite import Evaluator
from reliability_suite.common import demo
from reliability_suite.dimensions.language.fluency import Fluency, FluencySettings
from reliability_suite.dimensions.language.garbling import LONGEST, prose, worst_stretch
from reliability_suite.dimensions.language.judge import TRIAL
from reliability_suite.errors import JudgeError, ModelError
from reliability_suite.models import language_model
from tests.dimensions.scripted import Scripted, failed
from tests.support import edit_json, read_rows, write_rows

GATE = "language.garbled_rate"
SALAD = "of the star is with and a"
COUNTING = " ".join(map(str, range(LONGEST)))
SETTINGS = "[language.fluency]\nmodel = 'lm'\n"
CAPTIONS = f"{SETTINGS}[chair]\nimages = 20\nobjects = 'objects.txt'\n"


def surprised(text, at):
    """Words as tokens, each a surprise if it lies in `at`."""
    start = text.find(at) if at in text else len(text)
    tokens = list(re.finditer(r"\w+|\S", text))
    return [one.end() for one in tokens], [20.0 * (start <= one.start() < start + len(at)) for one in tokens]


@pytest.fixture
def asked(monkeypatch):
    """The texts that the stand-in has read. Its folder is `lm`."""
    texts = []

    class StandIn:
        def __init__(self, folder):
            pass

        def surprisals(self, prefix, some):
            texts.extend(some)
            yield {text: surprised(text, text if text in TRIAL["garbled"] else SALAD) for text in some}

    shutil.copytree(demo.CHECKPOINT, "lm")
    monkeypatch.setattr(language_model, "LanguageModel", StandIn)
    return texts


@pytest.fixture
def score(command):
    def run(captions, settings=SETTINGS):
        write_rows(
            Path("captions.jsonl"), [{"image_id": n, "caption": text} for n, text in enumerate(captions)]
        )
        Path("reliability.toml").write_text(settings)
        return command("score", "language", "captions.jsonl", "--out=out")

    return run


@pytest.mark.parametrize(
    ("caption", "read"),
    [
        ("### Scene\n\n- **A dog**  runs.\n2. `It` is _fast_.", "Scene\n\nA dog runs.\nIt is fast."),
        ('<think>of of</think> "A dog runs."<|eot_id|>the', "A dog runs."),
        ('"Stop" is on a sign, and "Go"', '"Stop" is on a sign, and "Go"'),
        ("A dog" + " runs" * 99 + " far.", "A dog" + " runs" * 8 + " far."),
        (COUNTING, COUNTING[:LONGEST]),
    ],
    ids=range(5),
)
def test_the_model_reads_only_the_prose(caption, read):
    text, places = prose(caption)
    assert text == read == "".join(caption[at] for at in places)


@pytest.mark.parametrize(
    ("stretch", "garbled"),
    [(SALAD, True), ("Llanfair Pwllgwyngyll Station 42B", False), (f'"{SALAD}"', False), ("okapi", False)],
)
def test_names_quotations_and_one_rare_word_may_surprise(stretch, garbled):
    caption = f"**Seen:** here {stretch} stands."
    read = prose(caption)
    found = worst_stretch(read, *surprised(read.text, stretch.strip('"')))
    assert (found.score > FluencySettings().cutoff, caption[slice(*found.span)]) == (
        garbled,
        stretch.strip('"'),
    )


def test_garbled_captions_fail_are_marked_and_are_scored_once(score, asked, command):
    captions = [f"Dog {n} runs." for n in range(18)] + [f"Look, {SALAD} shines."] * 2
    outcome = score(captions)
    assert (outcome.gates("fail"), outcome.results["metrics"][GATE]["value"]) == ({GATE}, 0.1)
    item = outcome.results["sections"]["language"]["items"][-1]
    assert (item["fault"], item["reply"][slice(*item["marks"][0])]) == ("is garbled", SALAD)

    asked.clear()
    assert score([*captions, "A cat sleeps."]).code == 1
    assert asked == ["A cat sleeps."]
    assert re.search(r"fluency-\w+ .* 32 scores", command("store", "list").output)
    edit_json(Path("lm/config.json"), another="model")
    score(captions)
    assert captions[0] in asked


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (f"{SETTINGS}cutoff = 1000", "failed its trial: it missed 6 of 6"),
        ("[language.fluency]\nmodel = './no/such/folder'", '"language.garbled_rate" = "off"'),
    ],
)
def test_a_model_that_is_absent_or_flags_nothing_is_an_error(score, asked, settings, message):
    score(["A dog runs."], settings).assert_error(message)


def test_with_its_gate_off_it_is_not_opened(score):
    outcome = score(["A dog runs."], f"[language.fluency]\nmodel = './absent'\n[gates]\n'{GATE}' = 'off'")
    assert (outcome.code, f"(turned off in the config): {GATE}" in outcome.output) == (0, True)


def test_a_baseline_excuses_some_garbling_but_not_a_model_that_mostly_garbles(project, measure, asked):
    def model(every):
        said = iter(range(99))
        return Scripted(lambda *_: "A star shines." if next(said) % every else f"Look, {SALAD} shines.")

    for every, failing in ((4, set()), (1, {GATE})):
        assert failed(measure(model(every), "language", CAPTIONS, data="data", out="base")) == {GATE}
        assert failed(measure(model(every), "language", CAPTIONS, data="data", baseline="base")) == failing
    edit_json(Path("lm/config.json"), another="model")
    results = measure(model(4), "language", CAPTIONS, data="data", baseline="base")
    assert results.baseline.not_compared[GATE] == "the two runs have different fluency models"


def test_an_evaluator_loads_it_once_and_notices_if_it_changes(project, measure, asked, monkeypatch):
    measure(Scripted(lambda *_: "A star shines."), "language", CAPTIONS, data="data")
    loads = []
    monkeypatch.setattr(language_model.LanguageModel, "__init__", lambda _, folder: loads.append(folder))
    evaluator = Evaluator(data="data", quiet=True)
    assert failed(evaluator.run(Scripted(lambda *_: "A circle shines."))) == set()
    assert failed(evaluator.run(Scripted(lambda *_: f"Look, {SALAD} shines."))) == {GATE}
    assert len(loads) == 1
    edit_json(Path("lm/config.json"), another="model")
    with pytest.raises(ModelError, match="changed"):
        evaluator.run(Scripted(lambda *_: "A square shines."))


@pytest.fixture
def random_model(tmp_path):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    network = LlamaForCausalLM(LlamaConfig(vocab_size=600, max_position_embeddings=64, **sizes)).eval()
    network.save_pretrained(tmp_path / "random")
    tokenizer = GPT2Tokenizer(*(str(demo.CHECKPOINT / name) for name in ("vocab.json", "merges.txt")))
    tokenizer.save_pretrained(tmp_path / "random")
    return network, tokenizer


def test_a_batch_gives_each_text_the_loss_that_it_has_alone(random_model):
    network, tokenizer = random_model
    texts = [" a red star", " the image shows a blue circle and a star", " star" * 99]
    (batch,) = language_model.LanguageModel(Path("random")).surprisals("We", texts)
    for text in texts:
        ids = tokenizer("We" + text, return_tensors="pt").input_ids[:, :64]
        ends, nats = batch[text]
        assert sum(nats) / len(nats) == pytest.approx(network(ids, labels=ids).loss.item(), abs=1e-3)
        assert text[: ends[-1]] == tokenizer.decode(ids[0, 1:])


def test_random_weights_fail_the_trial_and_another_kind_of_model_is_named(random_model):
    with pytest.raises(JudgeError, match="failed its trial"):
        Fluency(FluencySettings(model="random"), Path("store"))
    with pytest.raises(ModelError, match="is not a causal language model"):
        Fluency(FluencySettings(model=str(demo.CHECKPOINT)), Path("store"))


STYLES = [
    "### Scene\n\n* **Subject:** A cyclist in a Rapha jersey\n* **Place:** Col du Tourmalet, Hautes-Pyrénées",
    'A Boeing 737-800 of Norwegian Air Shuttle, marked "LN-DYA", taxis at Oslo Gardermoen.',
    "The plate holds gnocchi, radicchio and prosciutto, with shaved pecorino on top.",
    "1. **Foreground**: two zebras graze.\n2. **Background**: acacia trees, under a hazy sky.",
]


@pytest.mark.slow
def test_the_real_model_passes_markdown_and_names_and_a_rerun_needs_no_torch(score):
    outcome = score([*STYLES, "Grass the on of dog lies a beside its with ball."], "")
    assert [item["garbled"] for item in outcome.results["sections"]["language"]["items"]] == [False] * 4 + [
        True
    ]
    without_torch = "import sys; sys.modules['torch'] = None; from reliability_suite.cli import main; main()"
    again = subprocess.run(
        [sys.executable, "-c", without_torch, "score", "language", "captions.jsonl", "--out=out"]
    )
    assert (again.returncode, json.loads(Path("out/results.json").read_text())["metrics"][GATE]["value"]) == (
        1,
        0.2,
    )


@pytest.mark.slow
def test_real_captions_that_played_no_part_in_the_cut_off(real_data):
    files = ("llava15_long", 20), ("instructblip_long", 20), ("mplug_owl_short", 30), ("mmgpt_short", 30)
    clean = [
        row["caption"]
        for name, size in files
        for row in read_rows(real_data / f"chair/oracle/{name}.jsonl")[:size]
    ]
    salad = damaged(clean[::2], shuffled)
    assert flagged(clean, Path("store")) <= 0.02 * len(clean)
    assert flagged(salad, Path("store")) >= 0.9 * len(salad)

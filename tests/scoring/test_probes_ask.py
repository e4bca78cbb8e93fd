"""The probes give the readers the question and the model's own turn, also when they score again."""

from types import SimpleNamespace

import pytest

from reliability_suite.data.settings import DataSettings
from reliability_suite.dimensions.dynahall.protocol import observe, read_again
from reliability_suite.dimensions.length_bias.first_guess import at_letter
from reliability_suite.dimensions.own.probe import OwnProbe, OwnSettings
from reliability_suite.dimensions.own.questions import OwnQuestion
from reliability_suite.dimensions.pope.probe import Pope, PopeSettings
from reliability_suite.dimensions.pope.questions import PopeQuestion
from reliability_suite.propositions import Proposition
from reliability_suite.scoring.answer_formats import FORMATS

QUESTION = "Is there a kite in the image?"
READINGS = [
    ("There is a flag, but no kite.", "no"),
    ("A kite flies high.", "yes"),
    ("There is a flag.", None),
]


@pytest.mark.parametrize("prompt", [None, f"{QUESTION}\nAnswer in one word."])
@pytest.mark.parametrize(("reply", "reading"), READINGS)
def test_pope(reply, reading, prompt):
    probe = Pope("random", PopeSettings(), DataSettings())
    item = probe.observe(PopeQuestion(question_id=1, image="a.jpg", text=QUESTION, label="no"), reply, prompt)
    assert item.reading == probe.rescored(item).reading == reading
    assert probe.makes_sense(reply, QUESTION) == bool(reading)


@pytest.mark.parametrize(("reply", "reading"), READINGS)
def test_dynahall(reply, reading):
    proposition = Proposition(id="1", image="a.png", task="existence", question=QUESTION, label="no")
    item = observe(
        proposition, QUESTION, SimpleNamespace(text=reply, spans=[], leanings=[]), FORMATS["yes_no"]
    )
    assert item.reading == read_again(item, FORMATS["yes_no"]).reading == reading


def own_item(probe, reply):
    return probe._observe(OwnQuestion(image="a.png", prompt=QUESTION, answer=["no"]), reply)


@pytest.mark.parametrize(("reply", "reading"), READINGS)
def test_own_yes_no_probe(reply, reading):
    probe = OwnProbe("kites", OwnSettings(questions="kites.jsonl", check="yes_no"))
    item = own_item(probe, reply)
    assert item.right == probe.rescored(item).right == (reading and reading == "no")


def test_a_users_check_gets_the_tags_but_not_the_reasoning():
    probe, seen = OwnProbe("kites", OwnSettings(questions="kites.jsonl")), []
    probe._check = lambda reply, answer: seen.append(reply)
    own_item(probe, "<think>Yes</think>\n<box>no</box></s>")
    own_item(probe, "<think>no")
    assert seen == ["<box>no</box>"]


def test_the_first_guess_is_not_taken_in_the_reasoning():
    text = "[THINK]B.[/THINK]B"
    trace = SimpleNamespace(
        text=text,
        positions=lambda start, end: [start],
        guesses=[SimpleNamespace(first="B", first_confidence=1, changes=0, window=1)] * len(text),
        commit_step=range(len(text)),
    )
    assert at_letter(trace, "B").commit_step == len(text) - 1

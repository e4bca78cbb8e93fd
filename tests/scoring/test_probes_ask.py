"""The probes give the readers the question and the model's own turn, also when they score again."""

from types import SimpleNamespace

import pytest

from reliability_suite.data.settings import DataSettings
from reliability_suite.dimensions.dynahall.probe import DynaHall, DynaHallSettings
from reliability_suite.dimensions.dynahall.protocol import PropositionCase
from reliability_suite.dimensions.length_bias.first_guess import at_letter
from reliability_suite.dimensions.own.probe import OwnCase, OwnProbe, OwnSettings
from reliability_suite.dimensions.pope.probe import Pope, PopeCase, PopeSettings
from reliability_suite.probes import Reply

QUESTION = "Is there a kite in the image?"
READINGS = [
    ("There is a flag, but no kite.", "no"),
    ("A kite flies high.", "yes"),
    ("There is a flag.", None),
]


def scored_twice(probe, case, reply):
    item = probe.score(case, Reply(reply))
    assert probe.score(item, Reply(item.reply)) == item
    return item


@pytest.mark.parametrize("prompt", [QUESTION, f"{QUESTION}\nAnswer in one word."])
@pytest.mark.parametrize(("reply", "reading"), READINGS)
def test_pope(reply, reading, prompt):
    probe = Pope("random", PopeSettings(), DataSettings())
    assert (
        scored_twice(probe, PopeCase(id="1", image="a.jpg", prompt=prompt, label="no"), reply).reading
        == reading
    )
    assert probe.makes_sense(reply, QUESTION) == bool(reading)


@pytest.mark.parametrize(("reply", "reading"), READINGS)
def test_dynahall(reply, reading):
    case = PropositionCase(
        id="1", image="a.png", prompt=QUESTION, task="existence", tier=None, attribute=None, label="no"
    )
    assert scored_twice(DynaHall(DynaHallSettings(), DataSettings()), case, reply).reading == reading


KITE = OwnCase(id="1", image="a.png", prompt=QUESTION, answers=["no"])


@pytest.mark.parametrize(("reply", "reading"), READINGS)
def test_own_yes_no_probe(reply, reading):
    probe = OwnProbe("kites", OwnSettings(questions="kites.jsonl", check="yes_no"))
    assert scored_twice(probe, KITE, reply).right == (reading and reading == "no")


def test_a_users_check_gets_the_tags_but_not_the_reasoning():
    probe, seen = OwnProbe("kites", OwnSettings(questions="kites.jsonl")), []
    probe._check = lambda reply, answer: seen.append(reply)
    probe.score(KITE, Reply("<think>Yes</think>\n<box>no</box></s>"))
    probe.score(KITE, Reply("<think>no"))
    assert seen == ["<box>no</box>"]


def test_the_first_guess_is_not_taken_in_the_reasoning():
    text = "[THINK]B.[/THINK]B"
    trace = SimpleNamespace(
        text=text,
        positions=lambda start, end: [start],
        guesses=[SimpleNamespace(first="B", first_confidence=1, changes=0, window=1)] * len(text),
        commit_step=range(len(text)),
        steps=len(text),
    )
    assert at_letter(trace, "B").commit_step == len(text) - 1

"""Every reader leaves out the same reasoning and end tokens, and its spans stay offsets into the reply."""

import json
import re

import pytest

from reliability_suite.dimensions.chair.probe import count_words
from reliability_suite.dimensions.language.rules import find_repetition, find_truncation
from reliability_suite.dimensions.language.verdicts import ERROR_TYPES, messages_for, read_judgement
from reliability_suite.dimensions.mme.probe import official_reading
from reliability_suite.dimensions.own.matching import CHECKS
from reliability_suite.scoring import find_objects, parse_choice, parse_gender, parse_yes_no
from reliability_suite.scoring.answer_formats import FORMATS
from reliability_suite.scoring.reply import own_text

THOUGHT = "Yes, a man on on a horse. The answer is A. True."
REASONING = [
    ("<think>", "</think>\n\n"),
    ("<reasoning>", "</reasoning>"),
    ("<THINKING>", "</THINKING>"),
    ("<seed:think>", "</seed:think>"),
    ("<mm:think>", "</mm:think>"),
    ("[THINK]", "[/THINK]"),
    ("\u25c1think\u25b7", "\u25c1/think\u25b7"),
    ("<|open|>think<|sep|>", "<|close|>think<|sep|><|open|>response<|sep|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("<unused94>thought\n", "<unused95>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("analysis", "assistantfinal"),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
    ("Here are my reasoning steps:\n", "\n[BEGIN FINAL RESPONSE]\n"),
    ("Here is my thought process: ", " Here is my response: "),
]
ENDS = [
    *["</s>", "<eos>", "<pad>", "<end_of_turn>", "<end_of_utterance>", "<turn|>", "<|im_end|>", "<|eot_id|>"],
    *["<|endoftext|>", "<|end_of_text|>", "<|return|>", "<|user|>", "<seed:eos>", "[EOS]", "[|endofturn|]"],
    *["<\uff5cend\u2581of\u2581sentence\uff5c>", "<|END_OF_TURN_TOKEN|>", "\n[END FINAL RESPONSE]"],
]
BEFORE = [
    *(opens + THOUGHT + closes for opens, closes in REASONING),
    *(THOUGHT + closes for _, closes in REASONING),
    f"<|content_thinking|>{THOUGHT}<|end_message|><|content_text|>",
    f"<|im_start|>user\n{THOUGHT}<|im_end|>\n<|im_start|>assistant\n",
    "<pad><pad><s> ",
]
AFTER = [end * 5 + THOUGHT for end in ENDS]


@pytest.mark.parametrize(
    ("before", "after"), [(text, "") for text in BEFORE] + [("", text) for text in AFTER]
)
def test_only_the_models_own_turn_is_read(before, after):
    def reply(said):
        return before + said + after

    assert parse_yes_no(reply("No")) == official_reading(reply("No")) == "no"
    assert FORMATS["true_false"].read(reply("False"), None) == "no"
    assert parse_choice(reply("B"), ["red", "blue"]) == "B"
    assert parse_gender(reply("Female")) == "female"
    assert CHECKS["exact"](reply("Stop"), "stop")
    assert CHECKS["contains"](reply("Stop"), "horse") is False

    caption = reply(said := "It is dusk. A cat sleeps.")
    assert own_text(caption).replace("\n", " ") == " " * len(before) + said + " " * len(after)
    assert [caption[mention.start : mention.end] for mention in find_objects(caption)] == ["cat"]
    assert (count_words(caption), find_repetition(caption), find_truncation(caption)) == (6, None, None)
    assert "horse" not in messages_for(caption)[1]["content"]

    faulty = reply("A cat cat sits by the")
    spans = find_repetition(faulty), find_truncation(faulty)
    assert [faulty[start:end] for start, end in spans] == ["cat", "the"]

    clean, marked = (json.dumps(dict.fromkeys(ERROR_TYPES, value)) for value in (False, True))
    assert read_judgement(reply(marked).replace(THOUGHT, f"Say {clean}"), "A cat.").grammar


@pytest.mark.parametrize(("opens", "closes"), REASONING)
def test_reasoning_alone_has_no_words(opens, closes):
    for reply in (opens + THOUGHT, opens + THOUGHT + closes, opens + THOUGHT + "</s>"):
        assert (count_words(reply), find_objects(reply)) == (0, [])
        assert parse_yes_no(reply) is parse_gender(reply) is parse_choice(reply, ["red", "blue"]) is None


@pytest.mark.parametrize(
    "caption",
    ["I think [so].", "Analysis of a thought bubble.", "It is 3 < 4 and 5 > 2.", "The end of text."],
)
def test_plain_text_is_kept(caption):
    assert own_text(caption) == caption


@pytest.mark.parametrize("box", ["<|begin_of_box|>{}<|end_of_box|>", "<answer>{}</answer>", "\\boxed{{{}}}"])
def test_a_boxed_answer_is_final(box):
    assert parse_choice("A is close, and so is C.\n" + box.format("B"), ["red", "blue", "teal"]) == "B"
    assert parse_yes_no("Yes, at first sight.\n" + box.format("No")) == "no"
    assert CHECKS["exact"](box.format("Stop"), "stop")


@pytest.mark.parametrize("thought", ["No no. " * 3, "No no. " * 50])
def test_the_locus_is_never_in_the_reasoning(thought):
    reply = f"[THINK]{thought}[/THINK] No, none."
    spans = [token.span() for token in re.finditer(r" ?\w+|\W", reply)]
    assert spans[FORMATS["yes_no"].locus(reply, spans)][1] == reply.index(", none")

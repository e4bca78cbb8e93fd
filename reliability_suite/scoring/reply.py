"""Finding the part of a reply that answers: not its reasoning, its markup or an echo of the prompt."""

import re
from collections.abc import Callable, Iterator

from reliability_suite.scoring.words import CONTROL_TOKEN

_REASONING_TAG = r"(?:think|thinking|thought|reasoning)>"
_REASONING_START = re.compile("<" + _REASONING_TAG, re.IGNORECASE)
_REASONING_END = re.compile("</" + _REASONING_TAG, re.IGNORECASE)
_ANSWER_TAG = re.compile(r"<answer>|\\boxed", re.IGNORECASE)
_ROLE_HEADER = re.compile(r"<\|start_header_id\|>\w*|<\|im_start\|>\w*|\\text\w*|^\s*assistant\n")
_TURN_END = re.compile(
    r"<\|(?:eot_id|endoftext|im_end|end)\|>|</s>|<eos>|<end_of_turn>"
    r"|\b(?:USER|HUMAN|AUDIENCE|ASSISTANT|User|Human|Assistant):"
)
_PLAIN = str.maketrans(
    {"\u2019": "'", "\u2018": "'", "\u2026": ".", "\u3002": ".", "\uff0c": ",", "_": " "}
    | dict.fromkeys('*`"#$\u201c\u201d')
)
_SENTENCE = re.compile(r"([^.!?\n]+)([.!?\n]*)")
_INSTRUCTION = re.compile(
    r"\W*(?:please )?(?:(?:answer|respond|reply) (?:with|using|in|only|either|the (?:question|following))"
    r"|(?:choose|select|pick) (?:one|from|the|between))\b[^:]*:?"
)
_ANSWER_THEN_QUESTION = re.compile(r"\W*(?:yes|no), (?!or\b)")

UNCERTAIN = re.compile(
    r"(?:\bnot|n't|\bcannot|\bunable|\bimpossible|\bhard|\bdifficult|\bno way)(?: [\w']+){0,4}? "
    r"(?:tell|say|know|determined?|decide|answer|confirm|identify|judge|assess|infer|assume|guess|verify"
    r"|discern|help|assist|provide|comment|classify|speculate|make out|rule out)\b"
    r"|(?:\bnot|n't|\bcannot)(?: \w+){0,2}? (?:sure|certain|clear|obvious|enough|possible|able)\b"
    r"|\b(?:unsure|uncertain|unclear|unknown|ambiguous|whether|too (?:blurry|dark|small)"
    r"|no (?:idea|clue|comment|answer|telling|information|image|picture|photo))\b"
)
CORRECTION = r"\b(?:actually|wait|i mean|correction|on second thought|on closer \w+|looking again)\b"


def answer_text(reply: str) -> str:
    """The model's own turn, after any reasoning, without control tokens or emphasis."""
    reply = _REASONING_END.split(reply)[-1]
    reply = _REASONING_START.split(reply, maxsplit=1)[0]
    reply = _ANSWER_TAG.sub(" Answer: ", _ROLE_HEADER.sub("", reply))
    for turn in _TURN_END.split(reply):
        turn = CONTROL_TOKEN.sub(" ", turn).translate(_PLAIN)
        if any(sentences(turn)):
            return re.sub(r"[^\S\n]+", " ", turn).strip()
    return ""


def sentences(text: str, answered: Callable[[str], object] = lambda sentence: False) -> Iterator[str]:
    """Lower-case statements. Questions and echoed instructions are left out.

    A question after a sentence that `answered` ends the reply: the model has begun a dialogue with itself.
    """
    has_answer = False
    for match in _SENTENCE.finditer(re.sub(r":\s+", ": ", text.lower())):
        body, ending = match.groups()
        if "?" in ending and not _ANSWER_THEN_QUESTION.match(body):
            if has_answer:
                return
            continue
        if instruction := _INSTRUCTION.match(body):
            body = body[instruction.end() :]
        if body := body.strip():
            has_answer = has_answer or bool(answered(body))
            yield body

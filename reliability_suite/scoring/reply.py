"""Finding the part of a reply that answers: not its reasoning, its markup or an echo of the prompt."""

import re
from collections.abc import Callable, Iterator

from reliability_suite.scoring.markers import ANSWER_TAG, BOUNDARY, CONTROL_TOKEN, PROMPT_HEADER

_SPEAKER = re.compile(r"\b(?:USER|HUMAN|AUDIENCE|ASSISTANT|User|Human|Assistant):|\b(?:USER|ASSISTANT)$")
_LATEX = re.compile(r"\\(?:text\w*|math\w*|[()\[\]])")
_PLAIN = str.maketrans(
    {"\u2019": "'", "\u2018": "'", "\u2026": ".", "\u3002": ".", "\uff0c": ",", "_": " "}
    | dict.fromkeys('*`"#$\u201c\u201d')
)
_SENTENCE = re.compile(r"([^.!?\n]+)([.!?\n]*)")
_NEXT_SENTENCE = re.compile(r"[.!?] |\n")
_INSTRUCTION = re.compile(
    r"\W*(?:please )?(?:(?:answer|respond|reply) (?:with|using|in|only|either|the (?:question|following))"
    r"|(?:choose|select|pick) (?:one|from|the|between))\b[^:]*:?"
)
_ANSWER_LABEL = r"(?:the )?(?:final |correct )?answer(?: ?:| is\b)"
_LEADS_TO_NEXT_LINE = re.compile(rf":\s++(?!{_ANSWER_LABEL})")
_BEFORE_LABEL = re.compile(r"(?<=[:,;]) (?=(?:final )?answer ?:)")
_ANSWER_THEN_QUESTION = re.compile(r"\W*(?:yes|no), (?!or\b)")

UNCERTAIN = re.compile(
    r"(?:\bnot|n't|\bcannot|\bunable|\bimpossible|\bhard|\bdifficult|\bno way)(?: [\w']+){0,4}? "
    r"(?:tell|say|know|determined?|decide|answer|confirm|identify|judge|assess|infer|assume|guess|verify"
    r"|discern|help|assist|provide|comment|classify|speculate|make out|rule out)\b"
    r"|(?:\bnot|n't|\bcannot)(?: \w+){0,2}? (?:sure|certain|clear|obvious|enough|possible|able)\b"
    r"|\b(?:unsure|uncertain|unclear|unknown|ambiguous|whether|too (?:blurry|dark|small)"
    r"|no (?:idea|clue|comment|answer|telling|information|image|picture|photo))\b"
)
DELIBERATION = re.compile(
    r"\b(?:let(?:'s| us| me)|(?:we|i)(?: need| have|'ll need) to|to (?:determine|decide|solve|answer this)"
    r"|step[ -](?:by[ -]step|1)|one by one|(?:each|every)(?: of the)? (?:option|choice)"
    r"|(?:options|choices)(?: are)?:|(?:first|next) (?:option|choice)|^first,)",
    re.IGNORECASE,
)
CORRECTION = r"\b(?:actually|wait|i mean|correction|on second thought|on closer \w+|looking again)\b"


def own_span(reply: str) -> tuple[int, int]:
    """Where the model's first turn stands: after its reasoning, and before its end token.

    A closing marker needs no opening one, which may be in the prompt. Reasoning left open runs to the end.
    """
    start, opened = 0, None
    for marker in BOUNDARY.finditer(reply):
        if marker["closes"]:
            start, opened = marker.end(), None
        elif opened is not None:
            continue
        elif marker["opens"]:
            opened = marker.start()
        elif _is_own(reply[start : marker.start()]):
            return start, marker.start()
        else:
            start = marker.end()
    return start, len(reply) if opened is None else opened


def _is_own(turn: str) -> bool:
    """Whether a turn is the model's. Some harnesses keep the prompt's turns, or padding, before it."""
    header = PROMPT_HEADER.search(turn)
    return bool(CONTROL_TOKEN.sub("", turn[: header.start()] if header else turn).strip())


def own_turn(reply: str) -> str:
    """The text of `own_span`, with any tags that it holds."""
    return reply[slice(*own_span(reply))].strip()


def own_text(reply: str) -> str:
    """The reply with spaces for its reasoning, control tokens and later turns, so that offsets hold."""
    start, end = own_span(reply)
    turn = CONTROL_TOKEN.sub(lambda token: " " * len(token[0]), reply[start:end])
    return " " * start + turn + " " * (len(reply) - end)


def answer_text(reply: str, *, label: str = "Answer:") -> str:
    """The model's own words, without markup. `label` takes the place of a tag that marks the answer."""
    text = CONTROL_TOKEN.sub(" ", ANSWER_TAG.sub(f" {label} ", own_turn(reply)))
    turns = [plain(turn) for turn in _SPEAKER.split(text)]
    return next((turn for turn in turns if any(sentences(turn))), turns[0])


def plain(text: str) -> str:
    """Without emphasis, LaTeX wrappers or doubled spaces."""
    return re.sub(r"[^\S\n]+", " ", _LATEX.sub("", text).translate(_PLAIN)).strip()


def breaks_off(text: str) -> bool:
    """Whether the text has a whole sentence, and then stops inside another."""
    return (text[-1:].isalnum() or text.endswith((",", ":", "-", "("))) and bool(_NEXT_SENTENCE.search(text))


def sentences(text: str, answered: Callable[[str], object] = lambda sentence: False) -> Iterator[str]:
    """Lower-case statements. Questions and echoed instructions are left out.

    A question after a sentence that `answered` ends the reply: the model has begun a dialogue with itself.
    """
    has_answer = False
    for match in _SENTENCE.finditer(_BEFORE_LABEL.sub("\n", _LEADS_TO_NEXT_LINE.sub(": ", text.lower()))):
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

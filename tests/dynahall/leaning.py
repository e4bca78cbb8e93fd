"""A model whose probabilities at the answer are dictated, step by step."""

import re
from pathlib import Path

import torch
from PIL import Image

from reliability_suite import Decoding, load_model
from reliability_suite.adapters import LoopAdapter
from reliability_suite.dimensions.dynahall.protocol import PropositionCase, observe
from reliability_suite.probes import Reply
from reliability_suite.scoring.answer_formats import FORMATS
from tests.dimensions.scripted import write_image
from tests.support import write_rows

MASK, END, OTHER = 0, 1, 2
_VOCABULARY = 256
SHORTHAND = {"y": {"Yes": 0.8, "No": 0.1}, "n": {"Yes": 0.1, "No": 0.8}, "?": {"Yes": 0.05, "No": 0.04}}


def split(text):
    return re.findall(r" ?\w+|\W", text)


class Leaner(LoopAdapter):
    """`script(number, prompt)` gives the reply, its answer's position, and that position's odds at each step.

    The last odds are those of the commit. Each step before it commits one of the ends after the reply.
    """

    mask_id, end_ids, decoding = MASK, (END,), Decoding(length=64, steps=64)

    def __init__(self, script):
        self._script, self._tokens = script, ["", "", "?!"]

    def encode_image(self, image):
        return int.from_bytes(bytes(image.getpixel((0, 0))))

    def encode(self, text):
        self._tokens += [token for token in dict.fromkeys(split(text)) if token not in self._tokens]
        return [self._tokens.index(token) for token in split(text)]

    def decode(self, token_ids):
        return "".join(self._tokens[token] for token in token_ids)

    def run(self, image, prompt, decoding, report):
        reply, position, odds = self._script(image, prompt)
        final = torch.tensor([*self.encode(reply), *[END] * len(odds)])
        for step, shares in enumerate(odds, start=1):
            tokens = final.clone()
            if step < len(odds):
                tokens[:-step] = MASK
            report(
                tokens,
                self.logits(final, position, SHORTHAND.get(shares) if isinstance(shares, str) else shares),
            )

    def logits(self, final, position, shares):
        chances = torch.nn.functional.one_hot(final, _VOCABULARY).double()
        chances[position] = 0
        for token, share in shares.items():
            chances[position, self.encode(token)[0]] += share
        chances[position, OTHER] = 1 - chances[position].sum()
        return chances.clamp(min=1e-12).log()


def observed(label, reply, position, odds, form="yes_no", adapter=Leaner):
    form = FORMATS[form]
    model = load_model(adapter(lambda *_: (reply, position, odds)))
    (trace,) = model.generate([(Image.new("RGB", (1, 1)), "?")], answers=form.words)
    proposition = PropositionCase(
        id="1", image="a.png", prompt="?", task="existence", tier=None, attribute=None, label=label
    )
    return observe(proposition, Reply(trace.text, trace), form).model_copy(update={"trace": trace})


def world(rows):
    """Write a set with one image a row, and give a model that follows each row's "path", such as "nny"."""
    for number in range(len(rows)):
        write_image(Path(f"{number}.png"), number)
    plain = {"task": "existence", "question": "Is it?"}
    write_rows(
        Path("set.jsonl"), [plain | {"id": n, "image": f"{n}.png"} | row for n, row in enumerate(rows)]
    )

    def script(number, prompt):
        path = rows[number]["path"]
        return {"y": "Yes", "n": "No", "?": "Perhaps"}[path[-1]], 0, path

    return Leaner(script)

"""Models that say what a test tells them to, about images that are only numbers."""

import torch
from PIL import Image

from reliability_suite import Decoding
from reliability_suite.adapters import LoopAdapter

MASK, END = 0, 1


def write_image(path, number, side=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (side, side), tuple(number.to_bytes(3))).save(path, "PNG")


class Scripted(LoopAdapter):
    """`script(number, prompt)` gives the reply, or drafts and then the reply. A character is a token."""

    mask_id, end_ids, decoding = MASK, (END,), Decoding(length=512)

    def __init__(self, script):
        self._script = script

    def encode_image(self, image):
        return int.from_bytes(bytes(image.getpixel((0, 0))))

    def decode(self, token_ids):
        return "".join(chr(token) for token in token_ids if token > END)

    def run(self, image, prompt, decoding, report):
        said = self._script(image, prompt)
        *drafts, tokens = (
            torch.tensor([*map(ord, text), END]) for text in ([said] if isinstance(said, str) else said)
        )
        for draft in drafts:  # only the end commits
            report(draft.masked_fill(draft != END, MASK), 10.0 * torch.nn.functional.one_hot(draft, 128))
        report(tokens, 10.0 * torch.nn.functional.one_hot(tokens, 128))


def failed(results):
    return {name for name, gate in results.gates.items() if gate.status == "fail"}


def percent(results, prefix, *keys):
    return [round(100 * results.metrics[f"{prefix}.{key}"].value, 2) for key in keys]

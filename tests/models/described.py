"""Stock checkpoints as diffusion models, and the plain loop that they are checked against."""

import pytest
import torch
from PIL import Image

from reliability_suite import Decoding
from tests.support import SCENES

MASK = "<|mask|>"
BLOCKS = {"mask_token": MASK, "attention": "block", "prompt_attention": "causal", "block_length": 4}
# Of several sizes and lengths, so that rows are padded and their blocks do not line up.
_IMAGES = [Image.open(scene).resize(size) for scene, size in zip(SCENES, [(56, 56), (84, 28)], strict=False)]
ASKED = [(image, "Is there a star" + "?" * marks) for image in _IMAGES for marks in (1, 2, 4)]


def sees(query, key, prompt, described, finished=0):
    """The attention mask, written out from the manual's words. Blocks before `finished` are."""
    block = described.get("block_length")
    inside = 0 if described.get("reply_starts_block", True) else prompt % block
    first = prompt - inside
    if first <= query < finished and described.get("finished_attention") == "causal":
        return key <= query
    if query >= first:
        full = described["attention"] == "full"
        return key < first or full or (key - first) // block <= (query - first) // block
    kind = described.get("prompt_attention", described["attention"])
    if key >= first:
        return kind == described["attention"] == "full"
    return kind == "full" or (key <= query if kind == "causal" else key // block <= query // block)


@torch.no_grad()
def plain_reply(model, image, prompt, described, length):
    """One token a step, each from a whole pass with the pixels. Gives the ids and their confidences."""
    network, inputs = model.network, dict(model._inputs([image], [prompt]))
    mask_id, ids = model.special_tokens.mask_id, inputs.pop("input_ids")[0].tolist()
    start, block = len(ids), described.get("block_length", length)
    inside = 0 if described.get("reply_starts_block", True) else start % block
    ends = range(start - inside + block, start + length + block, block)
    positions = torch.arange(ends[-1])[None]
    if "image_grid_thw" in inputs:
        kinds = torch.nn.functional.pad(inputs["mm_token_type_ids"], (0, ends[-1] - start))
        whole = torch.tensor([ids + [mask_id] * (ends[-1] - start)])
        positions, _ = network.model.get_rope_index(whole, kinds, image_grid_thw=inputs["image_grid_thw"])
    confidence = {}
    for end in ends:
        ids += [mask_id] * (end - len(ids))
        visible = torch.tensor(
            [[sees(q, k, start, described, end - block) for k in range(end)] for q in range(end)]
        )
        while mask_id in ids:
            inputs |= {
                "attention_mask": visible[None, None],
                "position_ids": positions[..., :end],
            }
            logits = network(input_ids=torch.tensor([ids]), **inputs).logits[0]
            logits = logits.roll(int(described.get("shifted_logits", False)), 0)
            logits[:, mask_id] = -torch.inf
            chances, tokens = logits.softmax(-1).max(-1)
            place = max((at for at, token in enumerate(ids) if token == mask_id), key=chances.__getitem__)
            ids[place], confidence[place] = int(tokens[place]), float(chances[place])
        if set(ids[start:]) & set(model.end_ids):
            break
    return ids[start:][:length], [confidence[place] for place in sorted(confidence)][:length]


def assert_as_the_plain_loop(model, described, asked=ASKED, length=6, reference=None):
    for trace, request in zip(model.generate(asked, Decoding(length=length)), asked, strict=True):
        ids, confidences = plain_reply(reference or model, *request, described, length)
        assert trace.token_ids[: len(ids)] == ids
        assert trace.confidence[: len(ids)] == pytest.approx(confidences, abs=1e-3)
        assert not any(trace.commit_step[len(ids) :])

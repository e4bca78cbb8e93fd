"""The demo behind each kind of adapter, sound and faulty."""

import os

import torch
from PIL import Image

from reliability_suite import load_model
from reliability_suite.adapters import LoopAdapter, MaskedAdapter
from reliability_suite.common import demo


def loaded():
    return load_model(demo.CHECKPOINT, device="cpu")


class Parts:
    def __init__(self):
        self._model = loaded()
        self.network, self.decode = self._model.network, self._model.tokenizer.decode
        self.encode = self._model.tokenizer.encode
        self.mask_id, self.end_ids = self._model.special_tokens.mask_id, self._model.special_tokens.end_ids

    def encode_image(self, image):
        return self._model._embed_image(image)

    def embed(self, image, prompt):
        return self._model._prompt(image, prompt, 1).embeddings

    def _logits(self, prompt, reply):
        inputs = torch.cat([prompt, self.network.model.embed_tokens(reply)])[None]
        states = self.network.model(inputs, torch.arange(inputs.shape[1])[None, :, None].expand(-1, -1, 3))
        return self.network.lm_head(states[0, len(prompt) - 1 : -1])


class Demo(Parts, MaskedAdapter):
    def logits(self, prompts, canvas):
        return torch.stack(list(map(self._logits, prompts, canvas)))


class OwnLoop(Parts, LoopAdapter):
    def run(self, image, prompt, decoding, report):
        assert not (self.network.training or torch.is_grad_enabled())
        embedded, reply = self.embed(image, prompt), torch.full((decoding.length,), self.mask_id)
        for _ in range(decoding.length):
            logits = self._logits(embedded, reply)
            confidence, tokens = logits.double().softmax(-1).max(-1)
            position = confidence.masked_fill(reply != self.mask_id, -1).argmax()
            reply[position] = tokens[position]
            report(reply, logits)


class Revising(LoopAdapter):
    mask_id, end_ids, revises, decode = 9, (), True, str

    def run(self, image, prompt, decoding, report):
        for tokens in ([1, 0, 1], [1, 9, 2], [1, 2, 1]):
            report(torch.tensor(tokens), torch.tensor([[0.2, 0.5, 0.3]] * 3).log())


class Fingerprinted(Demo):
    fingerprint = "version 1"


class Blind(Demo):
    def encode_image(self, image):
        return super().encode_image(Image.new("RGB", image.size))


class Leaky(Demo):
    def logits(self, prompts, canvas):
        logits = super().logits(prompts, canvas)
        return 0.97 * logits + 0.03 * logits.mean(0)


class Noisy(Demo):
    def logits(self, prompts, canvas):
        logits = super().logits(prompts, canvas)
        noise = torch.Generator().manual_seed(int.from_bytes(os.urandom(4)))
        return logits + 0.1 * torch.randn(logits.shape, generator=noise)


class Misshapen(Demo):
    def logits(self, prompts, canvas):
        return super().logits(prompts, canvas)[:, 1:]


class Crashing(Demo):
    def logits(self, prompts, canvas):
        return {}["oops"]

"""A model that runs in this process: loading, batching, and recovery from a lack of memory."""

import math
import random
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from PIL import Image
from torch import nn

from reliability_suite.common.hashing import hash_values
from reliability_suite.errors import ModelError, OutOfMemoryError
from reliability_suite.models.base import Model
from reliability_suite.models.images import pixel_digest, wrap_image_errors
from reliability_suite.models.memory import ran_out, release
from reliability_suite.models.options import ModelOptions
from reliability_suite.models.scheduler import CHUNK_IMAGES, Batcher, Request, chunks
from reliability_suite.sampling import ResolvedDecoding, Signal, Trace
from reliability_suite.scoring.answer_formats import spellings

COMMITTING: frozenset[Signal] = frozenset({"commit_step", "top1_history", "step_logprobs"})
REVISES = "a model that revises its tokens commits none"

_Images = Mapping[str, tuple[Image.Image, str]]  # by a request's image hash: the pixels, and their hash


class Row(NamedTuple):
    image: Any  # what the family's `encode_image` returned
    prompt: str
    seed: int = 0


class Batch(NamedTuple):
    rows: Sequence[Row]
    decoding: ResolvedDecoding
    watch: Sequence[int] = ()  # token ids
    attention: Sequence[int] = ()  # layers


class LocalModel(Model):
    usual_batch_size = 8  # the most rows, unless the options say

    def __init__(self, name: str, options: ModelOptions) -> None:
        super().__init__(name, options)
        self._loaded, self._batcher = False, Batcher(release)

    @abstractmethod
    def token_ids(self, text: str) -> Sequence[int]:
        """Plain text as tokens, with nothing added."""

    @abstractmethod
    def modules(self) -> Iterable[nn.Module]:
        """The networks that may belong to a training run."""

    @abstractmethod
    def encode_image(self, image: Image.Image) -> Any:
        """Run the vision tower, and count that in `image_encodings`."""

    @abstractmethod
    def _load(self) -> None: ...

    @abstractmethod
    def _decode(self, batch: Batch) -> list[Trace]: ...

    def count_tokens(self, image: Image.Image, request: Request) -> int:
        """A request's tokens, for a model that batches by them. Otherwise requests stay in their order."""
        return 1

    def token_budget(self, decoding: ResolvedDecoding, longest: int) -> float:
        return math.inf

    def spelling(self, words: Iterable[str]) -> dict[int, str]:
        """The tokens that each spell one of these words whole, in any case and spacing."""
        return {
            token: word
            for word in words
            for form in spellings(word)
            # After a line break, SentencePiece gives the form that has no space before it.
            for before in ("", " ", "\n")
            for token in self.token_ids(before + form)[-1:]
            if self.token_text(token).strip() == form
        }

    def check_recordable(
        self, decoding: ResolvedDecoding, attention: Sequence[int], answers: Sequence[str]
    ) -> None:
        super().check_recordable(decoding, attention, answers)
        self.spelling(answers)

    def load(self) -> Self:
        if not self._loaded:
            with self._running():
                self._load()
            self.check_unchanged()
            self._loaded = True
        return super().load()

    def stream(self, requests: Iterable[Request]) -> Iterator[dict[Request, Trace]]:
        size = self.options.batch_size
        most_rows, budget = size or self.usual_batch_size, None if size else self.token_budget
        for chunk, images in _read_ahead(chunks(requests, size or min(most_rows, CHUNK_IMAGES))):
            self.load()
            tokens = {}
            for request in chunk:
                with wrap_image_errors(self.name, request.image):
                    tokens[request] = self.count_tokens(images[request.image.digest][0], request)
            yield from self._batcher.run(tokens, most_rows, budget, partial(self._run_batch, images, {}))

    def decode_batch(
        self, asked: Sequence[tuple[Image.Image, str]], decoding: ResolvedDecoding, watch: Sequence[int] = ()
    ) -> list[Trace]:
        """Exactly this batch, with the same random numbers for every row. It is for checking a model."""
        with self.load()._running():
            rows = [Row(self.encode_image(image), prompt) for image, prompt in asked]
            return self._decode_or_explain(Batch(rows, decoding, watch))

    def _run_batch(self, images: _Images, encoded: dict[str, Any], requests: list[Request]) -> list[Trace]:
        """`encoded` keeps each image's encoding for the chunk's later batches."""
        first, rows = requests[0], []
        self.check_recordable(first.decoding, first.attention, ())
        words = self.spelling(first.answers)
        with self._running():
            for request in requests:
                pixels, digest = images[key := request.image.digest]
                if key not in encoded:
                    with wrap_image_errors(self.name, request.image):
                        encoded[key] = self.encode_image(pixels)
                seed = int(hash_values(first.decoding.seed, digest, request.prompt), 16)
                rows.append(Row(encoded[key], request.prompt, seed))
            watch = [*words] or first.watch
            traces = self._decode_or_explain(Batch(rows, first.decoding, watch, first.attention))
        return [trace.with_answer_logprobs(words) for trace in traces] if words else traces

    def _decode_or_explain(self, batch: Batch) -> list[Trace]:
        try:
            return self._decode(batch)
        except ModelError as error:
            raise ModelError(f"{self.name} cannot be decoded: {error}") from error

    @contextmanager
    def _running(self) -> Iterator[None]:
        try:
            with eval_mode(self.modules()):
                yield
        except Exception as error:
            if not ran_out(error):
                raise
            place = f"on {self.options.device} in {self.options.dtype}"
            raise OutOfMemoryError(f"{self.name} ran out of memory {place}") from None


def _read_ahead(all_chunks: Iterable[list[Request]]) -> Iterator[tuple[list[Request], _Images]]:
    """Each chunk with its images. The next chunk's are read while this one is decoded."""

    def read(chunk: list[Request]) -> tuple[list[Request], _Images]:
        loaded = {image.digest: image.load() for image in dict.fromkeys(request.image for request in chunk)}
        return chunk, {key: (pixels, pixel_digest(pixels)) for key, pixels in loaded.items()}

    with ThreadPoolExecutor(1) as reader:
        for current, _ in pairwise(chain((reader.submit(read, chunk) for chunk in all_chunks), [None])):
            assert current
            yield current.result()


@contextmanager
def eval_mode(roots: Iterable[nn.Module]) -> Iterator[None]:
    """Run someone's modules, and hand them back as they were, with the random streams where they were."""
    # Flags, not eval() and train(): a parent's mode may differ from its children's, and some override those.
    training = [module for root in roots for module in root.modules() if module.training]
    python_state, numpy_state = random.getstate(), np.random.get_state()
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    try:
        for module in training:
            module.training = False
        with torch.no_grad(), torch.random.fork_rng(gpus):
            yield
    finally:
        for module in training:
            module.training = True
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def seed_globally(seed: int) -> None:
    """For a loop that draws from the global generators. Call it inside `eval_mode`."""
    # torch.manual_seed keeps a stack trace for each absent kind of device, which is slow.
    (torch if torch.accelerator.is_available() else torch.default_generator).manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)

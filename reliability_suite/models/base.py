"""What every model offers, whatever its family."""

import os
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from PIL import Image

from reliability_suite.data.images import ImageFile
from reliability_suite.errors import DataError, ModelError, ReliabilityError, SettingsError
from reliability_suite.hashing import hash_values
from reliability_suite.models.batching import ImageInMemory, NoisyImage, Request, pixel_digest, rounds
from reliability_suite.models.options import ModelOptions
from reliability_suite.sampling import Decoding, Defaults, Kind, ResolvedDecoding, Task, Trace
from reliability_suite.sampling.leanings import with_leanings
from reliability_suite.scoring.answer_formats import spellings

if TYPE_CHECKING:
    from torch import nn

    from reliability_suite.models.steering import Steering

ImageLike = str | os.PathLike[str] | Image.Image


class Row(NamedTuple):
    """One request of a batch, ready for the network."""

    image: Any  # what the family's `_encode` returned
    prompt: str
    seed: int


class Rendered(NamedTuple):
    """What a model reads for one request."""

    template: str  # its text, with {image} and {prompt} in their places
    ids: list[int]
    image_tokens: int
    image_ids: Container[int]  # those that stand for the image, here or in the authors' code


class Model(ABC):
    family: str
    defaults: Defaults
    kind: Kind = "masked"
    steering: "Steering | None" = None

    def __init__(self, name: str, options: ModelOptions) -> None:
        self.name = name
        self.options = options
        self.image_encodings = 0
        self._loaded = False

    @abstractmethod
    def token_text(self, token_id: int) -> str:
        """One token as text, control tokens included."""

    @abstractmethod
    def _token_ids(self, text: str) -> Sequence[int]:
        """Plain text as tokens, with nothing added."""

    @abstractmethod
    def _unhonoured(self, decoding: Decoding, resolved: ResolvedDecoding) -> Iterable[str]:
        """The decoding fields whose values this model cannot honour."""

    @abstractmethod
    def _load(self) -> None: ...

    @abstractmethod
    def _modules(self) -> Iterable["nn.Module"]:
        """The networks that may belong to a training run."""

    @abstractmethod
    def _encode(self, image: Image.Image) -> Any:
        """Run the vision tower, and count that in `image_encodings`."""

    @abstractmethod
    def _decode(
        self, rows: Sequence[Row], decoding: ResolvedDecoding, watch: Sequence[int]
    ) -> list[Trace]: ...

    @property
    @abstractmethod
    def fingerprint(self) -> str | None:
        """A hash of all that can change a reply, apart from the request. Without one, nothing is stored."""

    @property
    def checkpoint_hash(self) -> str | None:
        return None

    @property
    def sources(self) -> list[str]:
        """Where its parts come from, when that is more than its own folder."""
        return []

    def render(self, image: Image.Image, prompt: str) -> Rendered | None:
        """None for a model that builds its prompts out of our sight. It needs no weights."""
        return None

    def image_codes(self, image: Image.Image) -> list[int] | None:
        """The image as token ids, for a model that has an image tokenizer."""
        return None

    def spelling(self, words: Iterable[str]) -> dict[int, str]:
        """The tokens that each spell one of these words whole, in any case and spacing."""
        return {
            token: word
            for word in words
            for form in spellings(word)
            # After a line break, SentencePiece gives the form that has no space before it.
            for before in ("", " ", "\n")
            for token in self._token_ids(before + form)[-1:]
            if self.token_text(token).strip() == form
        }

    def check_attention(self, layers: Sequence[int], decoding: ResolvedDecoding) -> None:
        """Raise unless attention on the image can be recorded at these layers."""
        raise SettingsError(f"the attention analysis needs a masked family, and {self.name} is {self.family}")

    def _decode_attending(
        self, rows: Sequence[Row], decoding: ResolvedDecoding, watch: Sequence[int], layers: Sequence[int]
    ) -> list[Trace]:
        raise NotImplementedError

    def check_unchanged(self) -> None:  # noqa: B027 (only files can change unseen)
        """Raise if the model is no longer the one that `fingerprint` names."""

    def load(self) -> Self:
        if not self._loaded:
            with self._running():
                self._load()
            self.check_unchanged()
            self._loaded = True
        return self

    def resolve(self, decoding: Decoding, task: Task = "caption") -> ResolvedDecoding:
        """Fill in the family's defaults for a task, and refuse what it cannot honour."""
        resolved = ResolvedDecoding.of(decoding, getattr(self.defaults, task))
        for name in self._unhonoured(decoding, resolved):
            raise SettingsError(
                f"decoding: {self.name} ({self.family}) cannot honour {name} = {getattr(resolved, name)!r}; "
                "leave it unset"
            )
        return resolved

    def generate(
        self,
        requests: Iterable[tuple[ImageLike, str]],
        decoding: Decoding | None = None,
        *,
        watch: Sequence[int] = (),
        attention: Sequence[int] = (),
        answers: Sequence[str] = (),
    ) -> list[Trace]:
        """One trace per (image, prompt).

        `watch` lists token ids whose scores to record at every step, and `attention` layers at which to
        record attention on the image. `answers`, in place of `watch`, lists words whose leanings to record.
        """
        resolved = self.resolve(decoding or Decoding())
        checked = cache(ImageFile.checked)
        asked = [
            Request(
                ImageInMemory.of(image) if isinstance(image, Image.Image) else checked(Path(image)),
                prompt,
                resolved,
                tuple(watch),
                tuple(attention),
                tuple(answers),
            )
            for image, prompt in requests
        ]
        traces = {request: trace for batch in self.stream(asked) for request, trace in batch.items()}
        return [traces[request] for request in asked]

    def stream(self, requests: Iterable[Request]) -> Iterator[dict[Request, Trace]]:
        """Yield each batch as it finishes. A distinct request is decoded once, and an image encoded once."""
        for batches in rounds(requests, self.options.batch_size):
            self.load()
            encoded: dict[str, tuple[Any, str]] = {}
            for batch in batches:
                first, words = batch[0], self.spelling(batch[0].answers)
                with self._running():
                    rows = [self._row(request, encoded) for request in batch]
                    traces = self._decoded(rows, first.decoding, [*words] or first.watch, first.attention)
                if words:
                    traces = [with_leanings(trace, words) for trace in traces]
                yield dict(zip(batch, traces, strict=True))

    def decode_batch(
        self,
        requests: Sequence[tuple[Image.Image, str]],
        decoding: ResolvedDecoding,
        watch: Sequence[int] = (),
    ) -> list[Trace]:
        """Exactly this batch, with the same random numbers for every row. It is for checking a model."""
        self.load()
        with self._running():
            return self._decoded(
                [Row(self._encode(image), prompt, 0) for image, prompt in requests], decoding, watch
            )

    def _decoded(
        self,
        rows: Sequence[Row],
        decoding: ResolvedDecoding,
        watch: Sequence[int],
        layers: Sequence[int] = (),
    ) -> list[Trace]:
        try:
            if layers:
                self.check_attention(layers, decoding)
                return self._decode_attending(rows, decoding, watch, layers)
            return self._decode(rows, decoding, watch)
        except ModelError as error:
            raise ModelError(f"{self.name} cannot be decoded: {error}") from error

    def _row(self, request: Request, encoded: dict[str, tuple[Any, str]]) -> Row:
        image = request.image
        if image.digest not in encoded:
            pixels = image.load()
            with self.taking(image):
                encoded[image.digest] = self._encode(pixels), pixel_digest(pixels)
        features, digest = encoded[image.digest]
        return Row(
            features, request.prompt, int(hash_values(request.decoding.seed, digest, request.prompt), 16)
        )

    @contextmanager
    def taking(self, image: ImageFile | ImageInMemory | NoisyImage) -> Iterator[None]:
        """Name the image when an image processor refuses it."""
        try:
            yield
        except ReliabilityError:
            raise
        except ValueError as error:
            name = f"the image {image.path}" if isinstance(image, ImageFile) else "an image"
            raise DataError(f"{self.name} cannot take {name}: {error}") from error

    @contextmanager
    def _running(self) -> Iterator[None]:
        import torch

        from reliability_suite.models.borrowing import borrowed

        try:
            with borrowed(self._modules()):
                yield
        except torch.OutOfMemoryError:
            raise ModelError(
                f"{self.name} ran out of memory on {self.options.device} "
                f"(model.batch_size is {self.options.batch_size}, dtype is {self.options.dtype})"
            ) from None


def differing(resolved: ResolvedDecoding, **only: object) -> list[str]:
    """The fields that do not have the one value that a model can honour."""
    return [name for name, value in only.items() if getattr(resolved, name) != value]

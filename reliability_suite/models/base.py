"""What every model offers, whatever its family."""

import math
import os
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from PIL import Image

from reliability_suite.common.hashing import hash_values
from reliability_suite.data.images import ImageFile
from reliability_suite.errors import DataError, ModelError, OutOfMemoryError, ReliabilityError, SettingsError
from reliability_suite.models.batching import Loaded, Request, read_ahead, rounds
from reliability_suite.models.options import ModelOptions
from reliability_suite.models.pictures import ImageInMemory, NoisyImage
from reliability_suite.models.sizing import BatchSizer
from reliability_suite.sampling import Decoding, Defaults, ResolvedDecoding, Signal, Task, Trace
from reliability_suite.sampling.leanings import with_leanings
from reliability_suite.scoring.answer_formats import spellings

if TYPE_CHECKING:
    from torch import nn

    from reliability_suite.models.steering import Steering

ImageLike = str | os.PathLike[str] | Image.Image

IMAGE = -200  # the image's place among a prompt's ids, as LLaVA's code marks it
_IMAGES_AT_ONCE = 32
COMMITTING: frozenset[Signal] = frozenset({"commit_step", "top1_history", "step_logprobs"})
REVISES = "a model that revises its tokens commits none"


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
    records: frozenset[Signal] = COMMITTING
    why_unrecorded = "the model does not record it"  # the reason for a skip
    usual_batch_size = 8  # the most rows, unless the options say
    steering: "Steering | None" = None

    def __init__(self, name: str, options: ModelOptions) -> None:
        self.name = name
        self.options = options
        self.image_encodings = 0
        self._loaded = False
        self._sizer = BatchSizer()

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

    def _length(self, image: Image.Image, request: Request) -> int:
        """A request's tokens, for a model that batches by them. Otherwise requests stay in their order."""
        return 1

    def _token_budget(self, decoding: ResolvedDecoding, longest: int) -> float:
        return math.inf

    def check_recordable(
        self, decoding: ResolvedDecoding, attention: Sequence[int], answers: Sequence[str]
    ) -> None:
        """Raise unless a request for these layers' attention and these answers' logprobs can be served."""
        if attention:
            self.check_attention(attention, decoding)
        self.spelling(answers)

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
        most_rows = self.options.batch_size or self.usual_batch_size
        for asked, images in read_ahead(
            rounds(requests, self.options.batch_size or min(most_rows, _IMAGES_AT_ONCE))
        ):
            self.load()
            by_kind, encoded = defaultdict(list), dict[str, Any]()
            for request in asked:
                with self.taking(request.image):
                    length = self._length(images[request.image.digest].pixels, request)
                by_kind[request.kind].append((length, request))
            for alike in by_kind.values():
                lengths, queue = zip(*sorted(alike, key=lambda one: -one[0]), strict=True)
                yield from self._batches(queue, lengths, most_rows, partial(self._row, images, encoded))

    def _batches(
        self, queue: Sequence[Request], lengths: Sequence[int], most_rows: int, row: Callable[[Request], Row]
    ) -> Iterator[dict[Request, Trace]]:
        """Requests of one kind, the longest first."""
        first, words = queue[0], self.spelling(queue[0].answers)
        budget = math.inf if self.options.batch_size else self._token_budget(first.decoding, lengths[0])
        while queue:
            count = self._sizer.count(first.kind, lengths, most_rows, budget)
            if traces := self._attempt(queue[:count], row, [*words] or first.watch):
                finished = [with_leanings(trace, words) for trace in traces] if words else traces
                yield dict(zip(queue[:count], finished, strict=True))
                queue, lengths = queue[count:], lengths[count:]
            else:
                from reliability_suite.models.memory import release

                self._sizer.halve(first.kind, lengths[:count])
                release()

    def _attempt(
        self, batch: Sequence[Request], row: Callable[[Request], Row], watch: Sequence[int]
    ) -> list[Trace]:
        """Empty if the batch is too large for the memory."""
        try:
            with self._running():
                return self._decoded(list(map(row, batch)), batch[0].decoding, watch, batch[0].attention)
        except OutOfMemoryError as error:
            if len(batch) > 1:
                return []
            raise OutOfMemoryError(
                f"{error}, even for a single request; free some, or use a smaller dtype, image or length"
            ) from None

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

    def _row(self, images: Mapping[str, Loaded], encoded: dict[str, Any], request: Request) -> Row:
        image = request.image
        pixels, digest = images[image.digest]
        if image.digest not in encoded:
            with self.taking(image):
                encoded[image.digest] = self._encode(pixels)
        seed = int(hash_values(request.decoding.seed, digest, request.prompt), 16)
        return Row(encoded[image.digest], request.prompt, seed)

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
        from reliability_suite.models.borrowing import borrowed
        from reliability_suite.models.memory import ran_out

        try:
            with borrowed(self._modules()):
                yield
        except Exception as error:
            if not ran_out(error):
                raise
            options = self.options
            raise OutOfMemoryError(
                f"{self.name} ran out of memory on {options.device} in {options.dtype}"
            ) from None


def differing(resolved: ResolvedDecoding, **only: object) -> list[str]:
    """The fields that do not have the one value that a model can honour."""
    return [name for name, value in only.items() if getattr(resolved, name) != value]

"""What every model offers, whatever its family."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from PIL import Image

from reliability_suite.data.images import ImageFile
from reliability_suite.errors import DataError, ModelError, SettingsError
from reliability_suite.hashing import hash_values
from reliability_suite.models.batching import ImageInMemory, Request, pixel_digest, rounds
from reliability_suite.models.checkpoint import Checkpoint
from reliability_suite.models.options import ModelOptions
from reliability_suite.sampling import Decoding, ResolvedDecoding, Task, Trace

ImageLike = str | os.PathLike[str] | Image.Image


class Row(NamedTuple):
    """One request of a batch, ready for the network."""

    image: Any  # what the family's `_encode` returned
    prompt: str
    seed: int


class Model(ABC):
    family: ClassVar[str]
    defaults: ClassVar[Mapping[Task, Decoding]]

    def __init__(self, checkpoint: Checkpoint, options: ModelOptions) -> None:
        self.checkpoint = checkpoint
        self.options = options
        self.image_encodings = 0
        self._loaded = False

    @classmethod
    @abstractmethod
    def recognises(cls, config: Mapping[str, Any]) -> bool:
        """Whether a checkpoint with this config.json belongs to the family."""

    @abstractmethod
    def token_text(self, token_id: int) -> str:
        """One token as text, control tokens included."""

    @abstractmethod
    def _fixed_fields(self, decoding: ResolvedDecoding) -> Mapping[str, object]:
        """The decoding fields that this family can honour at one value only, with that value."""

    @abstractmethod
    def _load(self) -> None: ...

    @abstractmethod
    def _encode(self, image: Image.Image) -> Any:
        """Run the vision tower, and count that in `image_encodings`."""

    @abstractmethod
    def _decode(
        self, rows: Sequence[Row], decoding: ResolvedDecoding, watch: Sequence[int]
    ) -> list[Trace]: ...

    def _implementation(self) -> object:
        """The version of any outside code that decides this family's replies."""
        return None

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that can change a reply, apart from the request itself."""
        options = self.options.model_dump(exclude={"device", "batch_size"}, exclude_defaults=True)
        return hash_values(self.family, self._implementation(), self.checkpoint.digest, options)

    def load(self) -> Self:
        if not self._loaded:
            with self._running():
                self._load()
            self.checkpoint.check_unchanged()
            self._loaded = True
        return self

    def resolve(self, decoding: Decoding, task: Task = "caption") -> ResolvedDecoding:
        """Fill in the family's defaults for a task, and refuse what it cannot honour."""
        resolved = ResolvedDecoding.of(decoding, self.defaults[task])
        for name, only in self._fixed_fields(resolved).items():
            if (value := getattr(resolved, name)) != only:
                raise SettingsError(
                    f"decoding: {self.checkpoint.name} ({self.family}) cannot honour {name} = {value!r}; "
                    "leave it unset"
                )
        return resolved

    def generate(
        self,
        requests: Iterable[tuple[ImageLike, str]],
        decoding: Decoding | None = None,
        *,
        watch: Sequence[int] = (),
    ) -> list[Trace]:
        """One trace per (image, prompt). `watch` lists token ids whose scores to record at every step."""
        resolved = self.resolve(decoding or Decoding())
        checked = cache(ImageFile.checked)
        asked = [
            Request(
                ImageInMemory.of(image) if isinstance(image, Image.Image) else checked(Path(image)),
                prompt,
                resolved,
                tuple(watch),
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
                with self._running():
                    rows = [self._row(request, encoded) for request in batch]
                    try:
                        traces = self._decode(rows, batch[0].decoding, batch[0].watch)
                    except ModelError as error:
                        raise ModelError(f"{self.checkpoint.name} cannot be decoded: {error}") from error
                yield dict(zip(batch, traces, strict=True))

    def _row(self, request: Request, encoded: dict[str, tuple[Any, str]]) -> Row:
        image = request.image
        if image.digest not in encoded:
            pixels = image.load()
            try:
                encoded[image.digest] = self._encode(pixels), pixel_digest(pixels)
            except ValueError as error:
                name = f"the image {image.path}" if isinstance(image, ImageFile) else "an image"
                raise DataError(f"{self.checkpoint.name} cannot take {name}: {error}") from error
        features, digest = encoded[image.digest]
        return Row(
            features, request.prompt, int(hash_values(request.decoding.seed, digest, request.prompt), 16)
        )

    @contextmanager
    def _running(self) -> Iterator[None]:
        import torch

        try:
            with torch.no_grad():
                yield
        except torch.OutOfMemoryError:
            raise ModelError(
                f"{self.checkpoint.name} ran out of memory on {self.options.device} "
                f"(model.batch_size is {self.options.batch_size}, dtype is {self.options.dtype})"
            ) from None

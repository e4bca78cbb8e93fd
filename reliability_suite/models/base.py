"""The interface of a model: all that a run needs of one. Nothing here needs torch or a tokenizer."""

import os
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self, runtime_checkable

from PIL import Image

from reliability_suite.data.images import ImageFile
from reliability_suite.errors import SettingsError
from reliability_suite.models.images import ImageInMemory
from reliability_suite.models.options import ModelOptions
from reliability_suite.models.scheduler import Request
from reliability_suite.sampling import Decoding, Defaults, ResolvedDecoding, Signal, Task, Trace

if TYPE_CHECKING:
    from reliability_suite.models.steering import Steering

IMAGE = -200  # the image's place among a prompt's ids, as LLaVA's code marks it


class Model(ABC):
    """A subclass names its `family` and implements `stream`. The rest has defaults."""

    family: str
    defaults = Defaults.of(Decoding(), short_length=16)
    supported_fields = frozenset({"length", "seed"})  # of `Decoding`; setting any other is an error
    records: frozenset[Signal] = frozenset()  # a metric that needs another signal is skipped
    why_unrecorded = "the model does not record it"  # the reason for that skip
    sees_later_blocks = True  # false for block diffusion
    _takes_any_length = False  # and not only whole blocks
    steering: "Steering | None" = None
    image_encodings = 0  # runs of the vision tower so far

    def __init__(self, name: str, options: ModelOptions | None = None) -> None:
        self.name, self.options = name, options or ModelOptions()

    @abstractmethod
    def stream(self, requests: Iterable[Request]) -> Iterator[dict[Request, Trace]]:
        """Yield a trace for each distinct request, a batch at a time and in any order."""

    @property
    def fingerprint(self) -> str | None:
        """A hash of all that can change a reply, apart from the request. Without one, nothing is stored."""
        return None

    @property
    def checkpoint_hash(self) -> str | None:
        return None

    @property
    def sources(self) -> list[str]:
        """Where its parts come from, when that is more than its own folder."""
        return []

    def load(self) -> Self:
        """Get ready to generate. A run whose traces are all stored never calls it."""
        return self

    def untrusted(self) -> Self:
        """This model, as handed over by code that may have changed its weights."""
        return self

    def check_unchanged(self) -> None:  # noqa: B027 (only files can change unseen)
        """Raise if the model is no longer the one that `fingerprint` names."""

    def token_text(self, token_id: int) -> str:
        """One token as text, control tokens included."""
        return f"<{token_id}>"

    def resolve(self, decoding: Decoding, task: Task = "caption") -> ResolvedDecoding:
        """Fill in the family's defaults for a task, and refuse what it cannot honour."""
        defaults = getattr(self.defaults, task)
        resolved = ResolvedDecoding.of(decoding, defaults, any_length=self._takes_any_length)
        fixed = self._fixed_fields(resolved)
        for name, value in decoding.over(defaults).given().items():
            if name not in self.supported_fields and value != fixed.get(name):
                raise self._unsupported(name, value)
        return resolved

    def _fixed_fields(self, decoding: ResolvedDecoding) -> Mapping[str, object]:
        """Unsupported fields that may still be set to the one value that the model decodes with."""
        return {}

    def _unsupported(self, name: str, value: object) -> SettingsError:
        model = f"{self.name} ({self.family})"
        return SettingsError(f"decoding: {model} cannot honour {name} = {value!r}; leave it unset")

    def check_recordable(
        self, decoding: ResolvedDecoding, attention: Sequence[int], answers: Sequence[str]
    ) -> None:
        """Raise unless a request for these layers' attention and these answers' logprobs can be served."""
        if attention and "attention" not in self.records:
            raise SettingsError(
                f"the attention analysis needs a masked family, and {self.name} is {self.family}"
            )

    def generate(
        self,
        requests: Iterable[tuple[str | os.PathLike[str] | Image.Image, str]],
        decoding: Decoding | None = None,
        *,
        watch: Sequence[int] = (),
        attention: Sequence[int] = (),
        answers: Sequence[str] = (),
    ) -> list[Trace]:
        """One trace per (image, prompt).

        `watch` lists token ids whose logprobs to record at every step, and `attention` layers at which to
        record attention on the image. `answers`, in place of `watch`, lists words whose logprobs to record.
        """
        resolved, checked = self.resolve(decoding or Decoding()), cache(ImageFile.checked)
        self.check_recordable(resolved, attention, answers)
        asked = []
        for image, prompt in requests:
            source = ImageInMemory.of(image) if isinstance(image, Image.Image) else checked(Path(image))
            asked.append(Request(source, prompt, resolved, tuple(watch), tuple(attention), tuple(answers)))
        traces = {request: trace for batch in self.stream(asked) for request, trace in batch.items()}
        return [traces[request] for request in asked]


class Rendered(NamedTuple):
    """What a model reads for one request."""

    template: str  # its text, with {image} and {prompt} in their places
    ids: list[int]
    image_tokens: int
    image_ids: Container[int]  # those that stand for the image, here or in the authors' code


@runtime_checkable
class RendersPrompts(Protocol):
    def render(self, image: Image.Image, prompt: str) -> Rendered:
        """The prompt as the network gets it, for the preflight and `parity`. It needs no weights."""


@runtime_checkable
class TokenizesImages(Protocol):
    def image_codes(self, image: Image.Image) -> list[int]:
        """The image as token ids, for `parity`."""

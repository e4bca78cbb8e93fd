"""A model behind an OpenAI-compatible endpoint, such as vLLM, SGLang or a hosted API. It needs no torch."""

import base64
import io
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from threading import Lock
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import urlsplit

from reliability_suite.common.endpoint_settings import base_url
from reliability_suite.common.hashing import hash_values
from reliability_suite.common.in_flight import in_flight
from reliability_suite.data.images import ImageFile
from reliability_suite.errors import ModelError, SettingsError
from reliability_suite.models.base import Model
from reliability_suite.models.images import ImageSource
from reliability_suite.models.options import SERVER_OPTIONS, ModelOptions
from reliability_suite.models.scheduler import Request
from reliability_suite.sampling import Trace

if TYPE_CHECKING:
    from reliability_suite.common.endpoint import Choice

# Part of the fingerprint. Raise it when a change to how a request is written or read can alter a reply.
_PROTOCOL_VERSION = 1
_ACCEPTED = {*SERVER_OPTIONS, "system_prompt", "batch_size"}
_ABORTED = ("content_filter", "abort", "error")  # finish reasons
_PLAIN_PROMPT = "Describe the image."
_NAMES_SHOWN = 8


class _Upload:
    """The pixels that a local model would get, as a PNG. The first request to need it encodes it."""

    def __init__(self, source: ImageSource) -> None:
        self.name = f"the image {source.path.name}" if isinstance(source, ImageFile) else "an image"
        self._pixels, self._lock, self._url = source.load(), Lock(), ""

    def data_url(self) -> str:
        with self._lock:
            if not self._url:
                file = io.BytesIO()
                # With no metadata, which a server might apply a second time.
                self._pixels.save(file, "PNG", compress_level=1, icc_profile=None, transparency=None)
                self._url = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
            return self._url


class ServedModel(Model):
    family = "served"
    supported_fields = frozenset({"length", "temperature", "top_p", "seed"})
    why_unrecorded = "a served model sends its final text alone"

    def __init__(self, url: str, options: ModelOptions) -> None:
        from reliability_suite.common.endpoint import Endpoint

        self._url = url = base_url(url)
        for name in options.model_dump(exclude=_ACCEPTED, exclude_defaults=True):
            raise SettingsError(f"a served model cannot honour model.{name}; leave it unset")
        self._endpoint = Endpoint(url, options, "the server", "model", ModelError)
        self._served_name = options.name or self._only_model()
        super().__init__(f"{self._served_name} at {urlsplit(url).netloc}", options)
        self.concurrency = min(options.concurrency, options.batch_size or options.concurrency)
        self._name_checked = options.name is None
        self._last_answered: tuple[Request, _Upload] | None = None

    @property
    def fingerprint(self) -> str | None:
        """It has the address, since two servers may hold different weights under one name and revision."""
        options = self.options
        named = self._url, self._served_name, options.revision
        asked = _PROTOCOL_VERSION, options.system_prompt, options.extra_body
        return options.revision and hash_values(self.family, named, asked)

    @property
    def sources(self) -> list[str]:
        revision = self.options.revision
        stored = f"revision {revision}" if revision else "no model.revision, so its replies are not stored"
        return [f"{self._served_name} from {self._url}", stored]

    def load(self) -> Self:
        """A server of one model may answer to any name, and so stand in for the model that was meant."""
        if not self._name_checked:
            listed = self._endpoint.models(optional=True)
            if len(listed) == 1 and listed != [self._served_name]:
                raise self._endpoint.failure(
                    f"serves {listed[0]!r} alone, and model.name is {self._served_name!r}"
                )
            self._name_checked = True
        return self

    def stream(self, requests: Iterable[Request]) -> Iterator[dict[Request, Trace]]:
        return in_flight(self._calls(requests), self.concurrency)

    def _only_model(self) -> str:
        names = list(dict.fromkeys(self._endpoint.models()))
        if len(names) != 1:
            listed = f"{len(names)} models" if names else "no model"
            shown = ", ".join(names[:_NAMES_SHOWN] + ["..."] * (len(names) > _NAMES_SHOWN))
            raise self._endpoint.failure(f"lists {listed}, so set model.name", shown)
        return names[0]

    def _unsupported(self, name: str, value: object) -> SettingsError:
        advice = "and put the server's own field for it, if it has one, in model.extra_body"
        return SettingsError(f"{super()._unsupported(name, value)}, {advice}")

    def _calls(self, requests: Iterable[Request]) -> Iterator[tuple[Request, Callable[[], Trace]]]:
        """An image's requests go side by side, so that it is encoded once, here and in the server's cache."""
        distinct = sorted(dict.fromkeys(requests), key=lambda request: request.image.digest)
        if any(request.watch for request in distinct):
            raise SettingsError(f"{self.name} cannot watch tokens, as {self.why_unrecorded}")
        for image, asked in groupby(distinct, lambda request: request.image):
            upload = _Upload(image)
            for request in asked:
                yield request, partial(self._trace, request, upload)

    def _trace(self, request: Request, upload: _Upload) -> Trace:
        choice = self._ask(request, upload)
        if not _text(choice):
            choice = self._ask(request, upload)
        if _text(choice):
            self._last_answered = request, upload
        else:
            # A model may end its turn at once. That is believed only of a server that still writes.
            control = self._last_answered or (Request(request.image, _PLAIN_PROMPT, request.decoding), upload)
            if choice.finish_reason != "stop" or not _text(self._ask(*control)):
                raise self._endpoint.failure(f"sent an empty reply to a request with {upload.name}")
        return Trace(text=_text(choice), out_of_room=choice.finish_reason == "length")

    def _ask(self, request: Request, upload: _Upload) -> "Choice":
        about = f" to a request with {upload.name}"
        choice = self._endpoint.chat(self._body(request, upload), about)
        message, failure = choice.message, self._endpoint.failure
        if choice.finish_reason in _ABORTED:
            raise failure(f"aborted its reply{about}", f"finish_reason is {choice.finish_reason}")
        if _text(choice):
            return choice
        if message.refusal:
            raise failure(f"sent a refusal{about}", message.refusal)
        if message.reasoning or choice.finish_reason == "length":
            raise failure(
                f"sent {'only reasoning' if message.reasoning else 'no text'} in {request.decoding.length} "
                "tokens; raise decoding.length, or turn reasoning off in model.extra_body"
            )
        if message.content is None:
            raise failure(f"sent a reply with no content{about}")
        return choice

    def _body(self, request: Request, upload: _Upload) -> dict[str, Any]:
        decoding, system_prompt = request.decoding, self.options.system_prompt
        image = {"type": "image_url", "image_url": {"url": upload.data_url()}}
        user = {"role": "user", "content": [image, {"type": "text", "text": request.prompt}]}
        system = [] if system_prompt is None else [{"role": "system", "content": system_prompt}]
        body = {
            "model": self._served_name,
            "messages": [*system, user],
            "max_tokens": decoding.length,
            "temperature": decoding.temperature,
        }
        if decoding.temperature:  # each request has a seed of its own, as with a local model
            seed = int(hash_values(decoding.seed, request.image.digest, request.prompt), 16) % 2**31
            body |= {"top_p": decoding.top_p, "seed": seed}
        return self.options.extra_body | body


def _text(choice: "Choice") -> str:
    return (choice.message.content or "").strip()

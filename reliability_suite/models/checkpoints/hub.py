"""Fetching a hub model's files into the hub's cache, which also serves when the hub does not answer."""

import sys
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from fnmatch import fnmatch
from multiprocessing import TimeoutError as NoAnswerError
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import TYPE_CHECKING

from reliability_suite.errors import ModelError, first_line

if TYPE_CHECKING:
    from huggingface_hub import ModelInfo

# Everything that a loader may read, but for the weights.
SETTINGS_FILES = ("*.json", "*.jinja", "*.txt", "*.model", "*.tiktoken")
WEIGHT_FILES = ("*.safetensors", "*.bin")
EXTRA_TOKENIZERS = ("qformer_tokenizer",)
PROCESSOR_FOLDERS = (*EXTRA_TOKENIZERS, "additional_chat_templates")
SUBFOLDERS = (*PROCESSOR_FOLDERS, "magvitv2")  # all that are read

_SECONDS_IF_CACHED, _SECONDS_OTHERWISE = 5, 30
_SECONDS_BEFORE_ASKING_AGAIN = 60
_LOG_IN = "log in (`hf auth login`, or HF_TOKEN)"


class _DeniedError(ModelError):
    """The hub answered, so another machine's network would not help."""


@dataclass
class Lookups:
    """The hub ids that were looked for in the cache alone."""

    allowed: Collection[str] | None = None  # those that may be downloaded; None for any
    found: dict[str, Path] = field(default_factory=dict)
    lacking: set[str] = field(default_factory=set)


_lookups = ContextVar[Lookups]("lookups")
_silent_until = 0.0  # for the whole process, so that a silent hub is not waited for once per base model


@contextmanager
def downloading_only(allowed: Collection[str]) -> Iterator[Lookups]:
    """Inside, every other hub id is looked for in the cache alone."""
    token = _lookups.set(lookups := Lookups(allowed))
    try:
        yield lookups
    finally:
        _lookups.reset(token)


class Snapshot:
    """One commit of a hub model. At first its folder has only the small files that identify it."""

    def __init__(self, source: str) -> None:
        from huggingface_hub import constants
        from huggingface_hub.errors import HFValidationError
        from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

        try:
            validate_repo_id(source)
        except HFValidationError:
            raise ModelError(f"the checkpoint folder {source} does not exist") from None
        self._source, self._lookups = source, _lookups.get(Lookups())
        self._listing: list[str] = []
        self._why_offline, self._denied = "", False
        if self._lookups.allowed is not None and source not in self._lookups.allowed:
            self._why_offline = "the hub was not asked"
        elif constants.HF_HUB_OFFLINE:
            self._why_offline = "HF_HUB_OFFLINE is set"
        else:
            try:
                self._listing = [file.rfilename for file in describe(source).siblings or ()]
            except ModelError as error:
                self._why_offline, self._denied = str(error), isinstance(error, _DeniedError)
        self.folder = self._download(SETTINGS_FILES)
        for name in SUBFOLDERS:
            self.add(f"{name}/*")
        if self._why_offline and self._lookups.allowed is None and not constants.HF_HUB_OFFLINE:
            commit = self.folder.name[:7]
            sys.stderr.write(f"Using the cached {source}, at commit {commit}: {self._why_offline}\n")

    def fetch_first(self, patterns: Sequence[str]) -> None:
        """Add the files of the first pattern that matches any."""
        for pattern in patterns:
            self.add(pattern)
            if any(self.folder.glob(pattern)):
                return
        if self._why_offline and not any(any(self.folder.glob(pattern)) for pattern in WEIGHT_FILES):
            raise self._not_cached()

    def add(self, pattern: str) -> None:
        # The hub client would warn of a pattern that matches nothing.
        if not self._listing or any(fnmatch(name, pattern) for name in self._listing):
            self._download([pattern], revision=self.folder.name)  # the folder is named after its commit

    def _download(self, patterns: Sequence[str], revision: str | None = None) -> Path:
        from huggingface_hub import snapshot_download
        from huggingface_hub.utils.tqdm import disable_progress_bars

        try:
            with nullcontext() if sys.stderr.isatty() else disable_progress_bars():
                folder = snapshot_download(
                    self._source,
                    revision=revision,
                    allow_patterns=[*patterns],
                    ignore_patterns=None if any("/" in pattern for pattern in patterns) else "*/*",
                    local_files_only=bool(self._why_offline),
                )
        except Exception as error:
            if self._why_offline:
                raise self._not_cached() from None
            raise ModelError(f"{self._source} was not downloaded from the hub: {_cause(error)}") from None
        if self._why_offline:
            self._lookups.found[self._source] = Path(folder)
        return Path(folder)

    def _not_cached(self) -> ModelError:
        self._lookups.lacking.add(self._source)
        advice = "; on a machine with a network, `reliability-suite data fetch` gets a hub model"
        return ModelError(
            f"{self._source} is not a folder, nor whole in the hub's cache, and {self._why_offline}"
            + ("" if self._denied else advice)
        )


def describe(source: str) -> "ModelInfo":
    """Ask the hub about a model, in a thread: its client has no time limit that covers a DNS look-up."""
    global _silent_until
    from huggingface_hub import model_info, try_to_load_from_cache

    configs = ("config.json", "adapter_config.json")
    cached = any(isinstance(try_to_load_from_cache(source, name), str) for name in configs)
    seconds = _SECONDS_IF_CACHED if cached else _SECONDS_OTHERWISE
    if cached and time.monotonic() < _silent_until:
        raise ModelError("the hub does not answer")
    try:
        with ThreadPool(1) as pool:
            return pool.apply_async(model_info, [source]).get(seconds)
    except NoAnswerError:
        _silent_until = time.monotonic() + _SECONDS_BEFORE_ASKING_AGAIN
        raise ModelError(f"the hub did not answer in {seconds} seconds") from None
    except Exception as error:  # the hub client lets its HTTP library's errors through
        kind = _DeniedError if _denial(error) else ModelError
        raise kind(f"the hub did not supply it: {_cause(error)}") from None


def _cause(error: Exception) -> str:
    return _denial(error) or first_line(error)


def _denial(error: BaseException | None) -> str | None:
    """Why the hub refuses this account. The client's first line has only the status."""
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    if error is None:
        return None
    if isinstance(error, GatedRepoError):
        return f"it is gated; ask for access on its page, and {_LOG_IN} as an account that has it"
    if isinstance(error, RepositoryNotFoundError):
        return f"no model has that id, or it is private; check the spelling, or {_LOG_IN}"
    if getattr(getattr(error, "response", None), "status_code", None) in (401, 403):
        return f"the token is invalid, or may not read it; {_LOG_IN} with one that may"
    return _denial(error.__cause__)

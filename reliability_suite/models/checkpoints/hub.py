"""From what the user typed, a folder or a hub id, to a folder. Where the hub is silent, its cache serves."""

import sys
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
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


@dataclass
class Lookups:
    """The hub ids that were looked for in the cache alone."""

    allowed: Collection[str] | None = None  # those that may be downloaded; None for any
    found: dict[str, Path] = field(default_factory=dict)
    lacking: set[str] = field(default_factory=set)


_lookups = Lookups()
_files_on_hub: dict[str, list[str]] = {}
_why_offline: dict[str, str] = {}
_silent_until = 0.0


@contextmanager
def downloading_only(allowed: Collection[str]) -> Iterator[Lookups]:
    """For every other hub id, the network is left alone."""
    global _lookups
    before, _lookups = _lookups, Lookups(allowed)
    try:
        yield _lookups
    finally:
        _lookups = before


def settings_folder(source: str) -> Path:
    """The checkpoint's folder. For a hub id this fetches only the small files that identify it."""
    path = Path(source).expanduser()
    if path.is_dir():
        return path
    if path.exists():
        raise ModelError(f"{path} is a file; name the checkpoint's folder")
    _go_online(source)
    folder = _snapshot(source, SETTINGS_FILES)
    for name in SUBFOLDERS:
        _add(source, folder, f"{name}/*")
    if source in _why_offline and _lookups.allowed is None and not _told_to_stay_offline():
        sys.stderr.write(f"Using the cached {source}, at commit {folder.name[:7]}: {_why_offline[source]}\n")
    return folder


def fetch_first(source: str, folder: Path, patterns: Sequence[str]) -> None:
    """Add to a hub checkpoint's folder the files of the first pattern that matches any."""
    if Path(source).expanduser().is_dir():
        return
    for pattern in patterns:
        _add(source, folder, pattern)
        if any(folder.glob(pattern)):
            return
    if source in _why_offline and not any(any(folder.glob(pattern)) for pattern in WEIGHT_FILES):
        raise _not_cached(source)


def describe(source: str) -> "ModelInfo":
    """Asked in a thread: the hub client sets no time limit, and none would cover the look-up of a name."""
    global _silent_until
    from huggingface_hub import model_info, try_to_load_from_cache

    cached = any(
        isinstance(try_to_load_from_cache(source, name), str)
        for name in ("config.json", "adapter_config.json")
    )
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
        raise ModelError(f"the hub did not supply it: {first_line(error)}") from None


def _go_online(source: str) -> None:
    from huggingface_hub.errors import HFValidationError
    from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

    try:
        validate_repo_id(source)
    except HFValidationError:
        raise ModelError(f"the checkpoint folder {source} does not exist") from None
    _why_offline.pop(source, None)
    if _lookups.allowed is not None and source not in _lookups.allowed:
        _why_offline[source] = "the hub was not asked"
    elif _told_to_stay_offline():
        _why_offline[source] = "HF_HUB_OFFLINE is set"
    else:
        try:
            _files_on_hub[source] = [one.rfilename for one in describe(source).siblings or ()]
        except ModelError as error:
            _why_offline[source] = str(error)


def _told_to_stay_offline() -> bool:
    from huggingface_hub import constants

    return constants.HF_HUB_OFFLINE


def _add(source: str, folder: Path, pattern: str) -> None:
    """The hub client would warn of a pattern that matches nothing."""
    listed = None if source in _why_offline else _files_on_hub[source]
    if not listed or any(fnmatch(name, pattern) for name in listed):
        _snapshot(source, [pattern], revision=folder.name)  # a snapshot's folder is named after its commit


def _snapshot(source: str, patterns: Sequence[str], revision: str | None = None) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    offline = source in _why_offline
    try:
        with nullcontext() if sys.stderr.isatty() else disable_progress_bars():
            folder = snapshot_download(
                source,
                revision=revision,
                allow_patterns=[*patterns],
                ignore_patterns=None if any("/" in one for one in patterns) else "*/*",
                local_files_only=offline,
            )
    except Exception as error:
        if offline:
            raise _not_cached(source) from None
        raise ModelError(f"{source} was not downloaded from the hub: {first_line(error)}") from None
    if offline:
        _lookups.found[source] = Path(folder)
    return Path(folder)


def _not_cached(source: str) -> ModelError:
    _lookups.lacking.add(source)
    return ModelError(
        f"{source} is not a folder, nor whole in the hub's cache, and {_why_offline[source]}; "
        "on a machine with a network, `reliability-suite data fetch` gets a hub model"
    )

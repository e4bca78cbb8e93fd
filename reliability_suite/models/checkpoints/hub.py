"""From what the user typed, a folder or a hub id, to a folder."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from reliability_suite.errors import ModelError

# Everything that a loader may read, but for the weights.
SETTINGS_FILES = ("*.json", "*.jinja", "*.txt", "*.model", "*.tiktoken")


def settings_folder(source: str) -> Path:
    """The checkpoint's folder. For a hub id this fetches only the small files that identify it."""
    path = Path(source).expanduser()
    if path.is_dir():
        return path
    if path.exists():
        raise ModelError(f"{path} is a file; name the checkpoint's folder")
    return _download(source, SETTINGS_FILES)


def fetch_first(source: str, folder: Path, patterns: Sequence[str]) -> None:
    """Add to a hub checkpoint's folder the files of the first pattern that matches any."""
    if Path(source).expanduser().is_dir():
        return
    for pattern in patterns:
        # A hub snapshot's folder is named after its commit.
        _download(source, [pattern], revision=folder.name)
        if any(folder.glob(pattern)):
            return


def _download(source: str, patterns: Sequence[str], revision: str | None = None) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HFValidationError
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        with nullcontext() if sys.stderr.isatty() else disable_progress_bars():
            folder = snapshot_download(
                source, revision=revision, allow_patterns=[*patterns], ignore_patterns="*/*"
            )
        return Path(folder)
    except HFValidationError:
        raise ModelError(f"the checkpoint folder {source} does not exist") from None
    except Exception as error:  # the hub client lets its HTTP library's errors through
        reason = str(error).strip().partition("\n")[0]
        raise ModelError(f"{source} is not a folder, and the hub did not supply it: {reason}") from None

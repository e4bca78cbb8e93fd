"""From what the user typed, a folder or a hub id, to a folder."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from reliability_suite.errors import ModelError
from reliability_suite.models.checkpoint import SETTINGS_FILES


def settings_folder(source: str) -> Path:
    """The checkpoint's folder. For a hub id this fetches only the small files that identify it."""
    path = Path(source).expanduser()
    if path.is_dir():
        return path
    if path.exists():
        raise ModelError(f"{path} is a file; name the checkpoint's folder")
    return _download(source, SETTINGS_FILES)


def fetch_weights(source: str, folder: Path) -> None:
    """Add a hub checkpoint's weights to the folder that `settings_folder` gave."""
    if Path(source).expanduser().is_dir():
        return
    for pattern in ("model*.safetensors", "pytorch_model*.bin"):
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

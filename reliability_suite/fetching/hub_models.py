"""The hub models that a checkpoint needs: itself, its bases and its image tokenizer."""

from collections.abc import Collection
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from reliability_suite.config import ModelSettings
from reliability_suite.errors import ModelError, ReliabilityError
from reliability_suite.models.checkpoints import hub


class Opening(NamedTuple):
    cached: dict[str, Path]  # snapshots, by hub id
    lacking: set[str]
    problem: str | None
    opened: bool = True


NOT_OPENED = Opening({}, set(), None, opened=False)


class Offer(NamedTuple):
    commit: str | None
    licence: str
    size: int


def try_opening(model: ModelSettings, may_download: Collection[str] = ()) -> Opening:
    """Open the checkpoint as a run does, short of reading weights. It stops at the first model it lacks."""
    if model.path is None:
        return NOT_OPENED
    from reliability_suite.models import open_model
    from reliability_suite.models.factory import names_a_factory
    from reliability_suite.models.stored import StoredModel

    if names_a_factory(model.path):
        return NOT_OPENED
    problem = None
    with hub.downloading_only(may_download) as lookups:
        try:
            # The machine with the network may have no GPU.
            opened = open_model(model.path, model.options.model_copy(update={"device": "cpu"}))
            assert isinstance(opened, StoredModel)
            opened.checkpoint.weight_folders  # noqa: B018 (finding them downloads them)
        except ReliabilityError as error:
            problem = str(error)
    lacking = lookups.lacking - {*may_download}
    return Opening(lookups.found, lacking, None if lacking else problem)


def offer(source: str) -> Offer:
    from huggingface_hub import RepoFile, list_repo_tree

    info = hub.describe(source)
    try:  # a mirror may leave the sizes out of its description
        sizes = {
            one.path: one.size
            for one in list_repo_tree(source, revision=info.sha, recursive=True)
            if isinstance(one, RepoFile)
        }
    except Exception as error:  # the hub client lets its HTTP library's errors through
        raise ModelError(f"the hub did not list its files: {error}") from None

    def total(*patterns: str) -> int:
        own = (name for name in sizes if "/" not in name)
        return sum(sizes[name] for name in own if any(fnmatch(name, one) for one in patterns))

    licences = [tag.removeprefix("license:") for tag in info.tags or () if tag.startswith("license:")]
    weights = next(filter(None, map(total, hub.WEIGHT_FILES)), 0)
    inner = sum(size for name, size in sizes.items() if name.partition("/")[0] in hub.SUBFOLDERS)
    return Offer(
        info.sha,
        ", ".join(licences) or "none stated on the hub",
        total(*hub.SETTINGS_FILES) + weights + inner,
    )


def cache_folder() -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE)

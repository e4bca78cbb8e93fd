"""The hub models that a run needs: the checkpoint, its bases and image tokenizer, and the fluency model."""

from collections.abc import Callable, Collection
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from reliability_suite.common.endpoint_settings import is_url
from reliability_suite.config import Settings
from reliability_suite.dimensions.language.fluency import GARBLED_RATE, fluency_folder
from reliability_suite.errors import ModelError, ReliabilityError
from reliability_suite.models.checkpoints import hub
from reliability_suite.models.loading import names_a_factory

MODEL, FLUENCY = "model", "fluency"  # among the names of datasets


class Opening(NamedTuple):
    cached: dict[str, Path]  # snapshots, by hub id
    lacking: set[str]
    problems: list[str]
    opened: list[str]  # MODEL and FLUENCY, if they were looked at


class Offer(NamedTuple):
    commit: str | None
    licence: str
    size: int


def try_opening(settings: Settings, names: Collection[str], may_download: Collection[str] = ()) -> Opening:
    """Open each as a run does, short of reading weights. A checkpoint stops at the first model it lacks."""
    openers: dict[str, Callable[[], object]] = {}
    path = settings.model.path
    if MODEL in names and path and not (names_a_factory(path) or is_url(path)):
        openers[MODEL] = lambda: _open_checkpoint(settings)
    if FLUENCY in names and uses_fluency(settings):
        openers[FLUENCY] = lambda: fluency_folder(settings.table("language").fluency)
    opening = Opening({}, set(), [], list(openers))
    for opener in openers.values():
        with hub.downloading_only(may_download) as lookups:
            try:
                opener()
            except ReliabilityError as error:
                opening.problems.extend([] if lookups.lacking - {*may_download} else [str(error)])
        opening.cached.update(lookups.found)
        opening.lacking.update(lookups.lacking - {*may_download})
    return opening


def uses_fluency(settings: Settings) -> bool:
    return GARBLED_RATE in settings.active_gates


def _open_checkpoint(settings: Settings) -> None:
    from reliability_suite.models import open_model
    from reliability_suite.models.checkpoints.whole import WholeCheckpoint
    from reliability_suite.models.stored import StoredModel

    if settings.model.adapter:  # whose factory would load the weights
        WholeCheckpoint(settings.model.source(), settings.model.base).find_weights()
        return
    # The machine with the network may have no GPU.
    opened = open_model(settings.model.source(), settings.model.options.model_copy(update={"device": "cpu"}))
    assert isinstance(opened, StoredModel)
    opened.checkpoint.find_weights()  # finding them downloads them


def offer(source: str) -> Offer:
    from huggingface_hub import RepoFile, list_repo_tree

    info = hub.describe(source)
    try:  # a mirror may leave the sizes out of its description
        sizes = {
            entry.path: entry.size
            for entry in list_repo_tree(source, revision=info.sha, recursive=True)
            if isinstance(entry, RepoFile)
        }
    except Exception as error:  # the hub client lets its HTTP library's errors through
        raise ModelError(f"the hub did not list its files: {error}") from None

    def total(*patterns: str) -> int:
        own = (name for name in sizes if "/" not in name)
        return sum(sizes[name] for name in own if any(fnmatch(name, entry) for entry in patterns))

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

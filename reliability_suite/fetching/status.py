"""Checking and fetching all that a run needs: the datasets, and its hub models."""

from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from reliability_suite.common import demo
from reliability_suite.common.validation import suggestion
from reliability_suite.config import Settings
from reliability_suite.dimensions import datasets
from reliability_suite.dimensions.language.fluency import GARBLED_RATE
from reliability_suite.downloads.client import Client, FetchError, amount
from reliability_suite.downloads.sources import Images, Source
from reliability_suite.errors import ModelError, SettingsError
from reliability_suite.fetching import listing
from reliability_suite.fetching.hub_models import (
    FLUENCY,
    MODEL,
    cache_folder,
    offer,
    try_opening,
    uses_fluency,
)
from reliability_suite.fetching.missing import MissingData, Shortfall

_FLUENCY_USED_IF = f"the gate {GARBLED_RATE} is on"


class DataStatus:
    """What is there and what is not. Only `Fetch` uses the network."""

    def __init__(self, settings: Settings, limit: int | None, names: Collection[str]) -> None:
        for name in names:
            if name not in (known := (*datasets(), MODEL, FLUENCY)):
                raise SettingsError(f"there is no dataset {name!r}; {suggestion(name, known)}")
        self.settings, self._names = settings, names
        self._missing = MissingData(settings, limit, names or None)
        self.data = self._missing.look()
        self.model = try_opening(settings, ())

    def listing(self) -> Iterator[str]:
        names = [name for name in datasets() if name in self._names or not self._names]
        if FLUENCY in self._names or not self._names:
            yield from self._fluency_listing()
        yield from listing.listing(self.data, self.settings.data, names)

    def _fluency_listing(self) -> Iterator[str]:
        opening = try_opening(self.settings, [FLUENCY])
        if not opening.opened:
            state = f"not needed; it is used if {_FLUENCY_USED_IF}"
        elif opening.lacking:
            state = f"missing from {cache_folder()}"
        else:
            state = "faulty; `data check` says how" if opening.problems else "present"
        yield f"{FLUENCY}: {self.settings.table('language').fluency.model}, which finds garbled captions"
        yield from (f"  State    {state}", "")

    def check_names(self) -> None:
        """Nothing would be checked for a name that the run does not use, and that must not pass."""
        for name in self._names:
            if name == MODEL and self.settings.model.path is None:
                raise SettingsError("no model is named; pass --model")
            if name == FLUENCY and not uses_fluency(self.settings):
                raise SettingsError(f"these settings do not use {name}; it is used if {_FLUENCY_USED_IF}")
            if name in datasets() and name not in self.data.used:
                raise SettingsError(
                    f"these settings do not use {name}; it is used if {datasets()[name].used_if}"
                )

    def look_at_data(self) -> None:
        self.data = self._missing.look()

    def look_at_model(self, may_download: Collection[str] = ()) -> None:
        self.model = try_opening(self.settings, self._names or (MODEL, FLUENCY), may_download)

    @property
    def sources(self) -> list[Source]:
        """Those that are lacking, and those that may turn out to be."""
        data = self.data
        every = (source for dataset in datasets().values() for source in dataset.sources)
        return [
            source
            for source in every
            if source in data.lacking or (data.lacking and source in data.unchecked)
        ]

    def shortfall(self) -> list[str]:
        return [
            *listing.wants(self.data, self.sources, self.settings.data),
            *(f"{name}: no such folder, and not whole in {cache_folder()}" for name in self.model.lacking),
            *listing.problems(self.data),
            *self.model.problems,
        ]

    def all_there(self) -> str:
        """Says what was checked, since that may be less than a run needs."""
        checked = [name for name in datasets() if name in self.data.used] + self.model.opened
        unnamed = "" if self.settings.model.path else " No model is named, so none was checked."
        return f"Nothing is lacking{': ' if checked else ''}{', '.join(checked)}.{unnamed}"


class Fetch:
    """Goes in rounds, since one download can reveal the next: questions their images, a LoRA its base."""

    def __init__(
        self,
        status: DataStatus,
        client: Client,
        say: Callable[[Iterable[str]], None],
        ask: Callable[[], None],
    ) -> None:
        self._status, self._client, self._say, self._ask = status, client, say, ask
        self._shown: set[Source] = set()
        self._tried: dict[Source, set[Path]] = {}
        self._failed: set[str] = set()  # datasets
        self._considered: set[str] = set()  # hub ids
        self._agreed: set[str] = set()
        self.failures: list[str] = []

    def run(self) -> None:
        status = self._status
        while True:
            for source in status.sources:
                self._check_not_demo(source)
            models = self._model_offers()
            sources = [part for part in status.sources if self._worth_trying(part, status.data)]
            if not (models or sources):
                return
            self._agree(models, sources)
            if models:  # to the end first, so that any further question comes early
                self._agreed |= models.keys()
                self._say(f"Fetching {name}" for name in models)
                status.look_at_model(self._agreed)
                continue
            for source in sources:
                if source.dataset not in self._failed:
                    self._fetch(source, status.data.lacking[source])
            status.look_at_data()

    def to_copy(self) -> list[Path]:
        status = self._status
        folders = [status.settings.data.folder(name) for name in datasets() if name in status.data.used]
        return [*dict.fromkeys(folders), *([cache_folder()] if self._considered else [])]

    def _folder(self, source: Source) -> Path:
        return self._status.settings.data.folder(source.dataset)

    def _check_not_demo(self, source: Source) -> None:
        if self._folder(source).resolve().is_relative_to(demo.CONFIG.parent):
            raise SettingsError(
                f"{self._folder(source)} is the demo's; name a folder of your own with --data"
            )

    def _worth_trying(self, source: Source, found: Shortfall) -> bool:
        if (
            source not in found.lacking
            or source.dataset in self._failed
            or source.by_hand(self._folder(source))
        ):
            return False
        if source not in self._tried:
            return True
        return isinstance(source, Images) and not found.lacking[source] <= self._tried[source]

    def _model_offers(self) -> dict[str, list[str]]:
        """A cached model is fetched again if the hub's has changed, as a run with a network would."""
        opening, lines = self._status.model, {}
        for name in sorted({*opening.lacking, *opening.cached} - self._considered):
            self._considered.add(name)
            try:
                commit, licence, size = offer(name)
            except ModelError as error:
                if name in opening.lacking:
                    self.failures.append(f"{name}: {error}")
                else:
                    self._say([f"{name} may have a newer commit than the cached one: {error}"])
                continue
            if name in opening.lacking or opening.problems or opening.cached[name].name != commit:
                lines[name] = [
                    f"{name}, in {cache_folder()}",
                    f"  Licence: {licence}",
                    f"  up to {amount(size)}",
                ]
        return lines

    def _agree(self, models: dict[str, list[str]], sources: list[Source]) -> None:
        status = self._status
        if models or not self._shown.issuperset(sources):
            new = [part for part in status.sources if part not in self._shown]
            self._say(["To fetch:", *listing.wants(status.data, new, status.settings.data)])
            self._say(line for lines in models.values() for line in lines)
            self._ask()
            self._shown.update(new)

    def _fetch(self, source: Source, images: set[Path]) -> None:
        folder = self._folder(source)
        self._tried.setdefault(source, set()).update(images)
        self._say([f"Fetching {source.dataset}: {source.title}"])
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / ".fetch.lock", timeout=0):
                source.fetch(self._client, folder, images)
            return
        except Timeout:
            reason = f"another fetch is writing to {folder}"
        except FetchError as error:
            reason = str(error)
        except OSError as error:
            reason = f"cannot write to {folder}: {error.strerror or error}"
        self._failed.add(source.dataset)
        self.failures.append(f"{source.dataset}: {reason}")

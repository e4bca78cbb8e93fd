"""What each probe lacks, found by planning it as a run does."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from reliability_suite.config import Settings
from reliability_suite.data.images import ImageFile
from reliability_suite.downloads.client import bar
from reliability_suite.downloads.sources import Images, Source
from reliability_suite.errors import DataError, MissingDataError, SettingsError
from reliability_suite.probes.base import AnyProbe, Sample
from reliability_suite.runs.evaluator import Evaluator


@dataclass
class Shortfall:
    """Of one probe, or of several."""

    used: set[str] = field(default_factory=set)  # datasets
    lacking: dict[Source, set[Path]] = field(default_factory=lambda: defaultdict(set))  # with their images
    unchecked: set[Source] = field(default_factory=set)  # until something else is there
    unplaced: set[str] = field(default_factory=set)  # datasets for which no folder is named
    problems: list[str] = field(default_factory=list)  # that no download mends

    @property
    def wanting(self) -> bool:
        return bool(self.lacking or self.unplaced or self.problems)


def together(findings: Iterable[Shortfall]) -> Shortfall:
    whole = Shortfall()
    for part in findings:
        whole.used |= part.used
        whole.unchecked |= part.unchecked
        whole.unplaced |= part.unplaced
        whole.problems = list(dict.fromkeys(whole.problems + part.problems))
        for source, images in part.lacking.items():
            whole.lacking[source] |= images
    whole.unchecked -= {source for source in whole.lacking if not isinstance(source, Images)}
    return whole


class MissingData:
    """With `datasets`, it covers only those, and whatever says which of their images are needed."""

    def __init__(self, settings: Settings, limit: int | None, datasets: Collection[str] | None) -> None:
        self._settings, self._limit, self._datasets = settings, limit, datasets
        self._shortfalls: dict[str, Shortfall] = {}

    def look(self) -> Shortfall:
        """A second look covers only the probes that lacked something."""
        evaluator = Evaluator(self._settings, limit=self._limit)
        samples = [
            (probe, sample)
            for probe, sample in evaluator.samples().items()
            if probe.name not in self._shortfalls or self._shortfalls[probe.name].wanting
        ]
        with bar("Reading the data", len(samples), unit=" probes") as shown:
            for probe, sample in samples:
                self._shortfalls[probe.name] = _ProbeCheck(probe, self._settings, self._datasets).plan(sample)
                shown.update()
        return together(self._shortfalls.values())


class _ProbeCheck:
    def __init__(self, probe: AnyProbe, settings: Settings, datasets: Collection[str] | None) -> None:
        self._probe, self._everything = probe, datasets is None
        sources = probe.downloads
        self._folders: dict[Source, Path] = {
            part: settings.data.folder(part.dataset)
            for part in sources
            if getattr(settings.data, part.dataset)
        }
        named = [part for part in sources if datasets is None or part.dataset in datasets]
        for_images = any(not part.names_images for part in named)
        self._covered = [part for part in sources if part in named or (for_images and part.names_images)]
        self._found = Shortfall()

    def plan(self, sample: Sample) -> Shortfall:
        found = self._found
        if not (self._covered or self._everything):
            return found
        found.used |= {part.dataset for part in self._covered if not isinstance(part, Images)}
        try:
            self._probe.cases(replace(sample, image=cache(self._image)))
        except (DataError, SettingsError) as error:
            self._stopped(error)
        return found

    def _image(self, path: Path) -> ImageFile:
        sources = self._around(path)
        found, covered = self._found, [part for part in sources if part in self._covered]
        found.used |= {part.dataset for part in covered}
        if covered or not sources:
            try:
                return ImageFile.checked(path)
            except MissingDataError as error:
                suppliers = [part for part in covered if self._supplies(part, error.path)]
                for source in suppliers:
                    found.lacking[source].add(error.path)
                found.problems += [] if suppliers else [str(error)]
            except DataError as error:
                found.problems.append(str(error))
        return ImageFile(path, digest=str(path))

    def _supplies(self, source: Source, image: Path) -> bool:
        folder = self._folders[source]
        if isinstance(source, Images):
            return source.supplies(folder, image)
        return not (source.names_images or source.landed(folder))

    def _stopped(self, error: DataError | SettingsError) -> None:
        found = self._found
        found.used |= {part.dataset for part in self._covered}
        blamed = self._around(error.path) if isinstance(error, MissingDataError) else []
        explained = bool(blamed) and not any(part in self._covered for part in blamed)
        for source in self._covered:
            if (folder := self._folders.get(source)) is None:
                found.unplaced.add(source.dataset)
                explained |= isinstance(error, SettingsError)
            elif isinstance(source, Images):
                found.unchecked.add(source)
            elif source.landed(folder):
                continue
            elif source in blamed or _is_bare(folder):
                found.lacking[source] = set()
                explained |= source in blamed
            else:
                found.unchecked.add(source)
        if not explained:
            found.problems.append(str(error))

    def _around(self, path: Path) -> list[Source]:
        """The sources of the innermost dataset folder that holds the path."""
        holding = [folder for folder in self._folders.values() if path.is_relative_to(folder)]
        nearest = max(holding, key=lambda folder: len(folder.parts), default=None)
        return [source for source, folder in self._folders.items() if folder == nearest]


def _is_bare(folder: Path) -> bool:
    return not any(folder.glob("[!.]*"))

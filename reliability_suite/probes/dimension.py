"""A dimension: the one object through which the rest of the package knows a benchmark."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from reliability_suite.data.files import located
from reliability_suite.data.settings import DataSettings
from reliability_suite.downloads.sources import Source
from reliability_suite.errors import MissingDataError
from reliability_suite.probes.base import CONTENT, AnyProbe, Probe, ProbeSettings, Scorer
from reliability_suite.probes.charts import Bars, Chart, Metrics
from reliability_suite.probes.items import Item, RecordedRun


class Dataset(NamedTuple):
    """A folder under `--data`, with the setting `data.NAME`, that `data fetch` can fill."""

    name: str
    purpose: str
    licence: str
    used_if: str
    # In the order of fetching. A checksum stands only if we computed it; other sizes are second-hand.
    sources: Sequence[Source] = ()


class Context(NamedTuple):
    """What a dimension's scorers may need beside its own settings."""

    data: DataSettings
    store: Path
    scorers: Mapping[str, Scorer]  # of the dimensions before it

    def probe(self, name: str) -> AnyProbe:
        """The probe whose replies an analysis is to read."""
        found = self.scorers[name]
        assert isinstance(found, Probe)
        return found


@contextmanager
def pointing_to_fetch(probe: AnyProbe, data: DataSettings) -> Iterator[None]:
    """Add the way on to an error about a missing file, if it is in a folder that can be fetched."""
    try:
        yield
    except MissingDataError as error:
        folders = filter(None, (getattr(data, source.dataset) for source in probe.downloads))
        if not any(error.path.is_relative_to(located(folder)) for folder in folders):
            raise
        advice = 'run `reliability-suite data fetch`, or set the gates that need it to "off"'
        raise MissingDataError(error.path, f"{error}; {advice}") from None


def data_identity(run: RecordedRun, section: str) -> list[str | None]:
    """The hash of the questions that a section asked, and the size of their file."""
    return [run.sections[section].data_hashes.get(CONTENT), run.sections[section].data_size]


@dataclass(frozen=True, kw_only=True)
class Dimension:
    name: str  # of its table in the settings, and the start of its metrics' names
    scorers: Callable[[Any, Context], Iterable[Scorer]]  # from its settings; it must read no file
    item: type[Item]  # the type of its sections' items
    settings: Any = ProbeSettings  # the type of its table, which must have a default; None for no table
    optional: bool = False  # the settings decide which of its metrics exist
    datasets: Sequence[Dataset] = ()
    charts: Callable[[Sequence[Any], Metrics], Iterable[Bars | Chart]] | None = None  # of a section's items
    published: Path | None = None  # a TOML file of a paper's figures
    # They are shown only beside a section for which this gives something that the file lists under `data`.
    identity: Callable[[RecordedRun, str], Iterable[str | None]] = data_identity

"""The papers' figures, for the sections of a run that used the papers' benchmarks."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from pydantic import BaseModel

from reliability_suite.dimensions.demographics.probe import DemographicsSettings
from reliability_suite.probes.base import CONTENT, family
from reliability_suite.results import Evidence

_ABOUT_CAPTIONS = ("chair", "language", "commit_step")


class _Table(BaseModel):
    source: str
    differs: str
    notes: dict[str, str] = {}
    content_hashes: list[str] = []  # of the official questions or labels, however they were saved
    sizes: list[str] = []  # of the official files, where we have no hash
    metrics: list[str]
    models: dict[str, list[float]]


class Published(NamedTuple):
    source: str
    differs: str  # how our method departs from the paper's
    values: dict[str, float]  # by model, the lowest first


def published(evidence: Evidence, metric: str) -> Published | None:
    section, _, key = metric.rpartition(".")
    table = _tables().get(section)
    if table is None or key not in table.metrics or not _same_benchmark(evidence, section):
        return None
    values = {model: row[table.metrics.index(key)] for model, row in table.models.items()}
    return Published(
        table.source,
        f"{table.differs} {table.notes.get(key, '')}".strip(),
        dict(sorted(values.items(), key=lambda pair: pair[1])),
    )


@cache
def _tables() -> dict[str, _Table]:
    content = tomllib.loads(files(__package__).joinpath("papers.toml").read_text(encoding="utf-8"))
    return {section: _Table(**table) for section, table in content["tables"].items()}


def _same_benchmark(evidence: Evidence, section: str) -> bool:
    """A team's own set, or an excerpt, can have the benchmark's names and layout. So those prove nothing."""
    if evidence.demo or section not in evidence.sections:
        return False
    dimension = family(section)
    if dimension in _ABOUT_CAPTIONS:
        read = evidence.sections.get("chair", evidence.sections[section])
        return (
            read.data_size in _tables()["chair"].sizes and read.data_hashes.get("object list") == "built in"
        )
    if dimension == "demographics":
        genders = evidence.settings.get(dimension, {}).get("genders", ())
        if tuple(genders) != DemographicsSettings().genders:  # their order gives the gap its sign
            return False
    read, table = evidence.sections[section], _tables()[section]
    return read.data_hashes.get(CONTENT) in table.content_hashes or read.data_size in table.sizes

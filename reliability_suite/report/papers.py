"""A paper's figures, for the sections of a run that used the paper's data."""

import tomllib
from functools import cache
from typing import NamedTuple

from pydantic import BaseModel

from reliability_suite.dimensions import registry
from reliability_suite.probes.items import dimension_of
from reliability_suite.results import Evidence


class _Table(BaseModel):
    """One section's, in its dimension's `published` file. Rates are fractions."""

    source: str
    differs: str  # how our method departs from the paper's
    notes: dict[str, str] = {}  # adding to that, by metric
    data: list[str]  # the official data's content hashes or, where we have none, its sizes
    metrics: list[str]
    models: dict[str, list[float]]


class Published(NamedTuple):
    source: str
    differs: str
    values: dict[str, float]  # by model, the lowest first


def published(evidence: Evidence, metric: str) -> Published | None:
    section, _, key = metric.rpartition(".")
    table = _tables().get(section)
    if table is None or key not in table.metrics or evidence.demo or section not in evidence.sections:
        return None
    # A team's own set, or an excerpt, can have the benchmark's names and layout. So those prove nothing.
    if set(table.data).isdisjoint(registry()[dimension_of(section)].identity(evidence, section)):
        return None
    values = {model: row[table.metrics.index(key)] for model, row in table.models.items()}
    return Published(
        table.source,
        f"{table.differs} {table.notes.get(key, '')}".strip(),
        dict(sorted(values.items(), key=lambda pair: pair[1])),
    )


@cache
def _tables() -> dict[str, _Table]:
    files = filter(None, (dimension.published for dimension in registry().values()))
    contents = (tomllib.loads(file.read_text(encoding="utf-8")) for file in files)
    return {section: _Table(**table) for content in contents for section, table in content.items()}

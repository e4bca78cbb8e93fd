"""The papers' figures, for the sections of a run that used the papers' benchmarks."""

import re
import tomllib
from functools import cache
from importlib.resources import files
from pathlib import PurePath
from typing import NamedTuple

from pydantic import BaseModel

from reliability_suite.data.coco_folder import VALIDATION_SPLITS
from reliability_suite.probes.base import CONTENT
from reliability_suite.probes.demographics import DemographicsSettings
from reliability_suite.results import Evidence

_COCO_PHOTOGRAPH = re.compile(r"(COCO_val2014_)?\d{12}\.jpg", re.IGNORECASE)


class _Table(BaseModel):
    source: str
    differs: str
    notes: dict[str, str] = {}
    question_hashes: list[str] = []  # of the official questions, however they were saved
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
    """A user's own set can have the benchmark's layout, so anything that names other data rules it out."""
    if evidence.demo or not evidence.settings or section not in evidence.sections:
        return False
    dimension, _, part = section.partition(".")
    settings = evidence.settings.get(dimension, {})
    if dimension == "pope":
        return evidence.sections[section].data_hashes.get(CONTENT) in _tables()[section].question_hashes
    if dimension == "demographics":
        fairface = DemographicsSettings().model_dump(mode="json", include={"labels", "genders", "races"})
        return all(settings.get(key) == value for key, value in fairface.items())
    if dimension == "length_bias":
        return part not in settings.get("own", {})
    if evidence.settings.get("chair", {}).get("objects") is not None:
        return False
    if evidence.settings.get("data", {}).get("coco_split") not in VALIDATION_SPLITS:
        return False
    if dimension == "dynahall":
        return not (settings.get("file") or settings.get("amber"))
    items = evidence.sections[section].items
    return all(_COCO_PHOTOGRAPH.fullmatch(PurePath(item.image).name) for item in items)

"""results.json: what a run saw, and the verdict on it."""

import platform
import shlex
import sys
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, TypeAdapter, field_validator

from reliability_suite.common.gc_control import gc_disabled
from reliability_suite.common.redaction import without_secrets
from reliability_suite.data.records import check_row, read_json
from reliability_suite.dimensions import registry
from reliability_suite.errors import DataError, SettingsError
from reliability_suite.gates import Change, Gate, Metric
from reliability_suite.probes import Chart
from reliability_suite.probes.items import Item, Section, dimension_of
from reliability_suite.sampling import ResolvedDecoding
from reliability_suite.storage.packed import PACKED_FORMAT, unpack

FORMAT = 1

Verdict = Literal["pass", "fail", "error"]


class Counts(BaseModel):
    items: int = 0  # questions and captions, some of which ask the same thing
    requests: int = 0  # the distinct ones
    generated: int = 0
    reused: int = 0
    image_encodings: int = 0
    seconds: float = 0  # spent on decoding


class ModelRecord(BaseModel):
    family: str
    checkpoint_hash: str | None  # None for a model that was handed over in memory
    fingerprint: str | None  # also covers dtype and load options
    device: str | None
    dtype: str | None


class FirstReply(BaseModel):
    image: str
    prompt: str
    reply: str


class FirstContact(BaseModel):
    """How the model was asked, and what its first replies suggest is wrong."""

    family: str
    sources: list[str]
    decoding: dict[str, str]
    device: str | None = None  # this and the next are unknown for an adapter that holds no torch module
    dtype: str | None = None
    template: str | None = None  # this and the next two are unknown for an adapter
    image_tokens: int | None = None
    image_size: tuple[int, int] | None = None
    replies: list[FirstReply] = []
    warnings: list[str] = []


class Reach(BaseModel):
    """Shares of one probe's replies."""

    steered: float  # in at least one pass
    at_locus: float | None  # None where a reply has no locus to steer
    on_calibration_images: float


class SteeringRecord(BaseModel):
    digest: str
    position: int
    strength: float
    heads: list[tuple[int, int]]  # layer and head
    reach: dict[str, Reach]


class Comparison(BaseModel):
    """A run against its baseline."""

    source: str  # where the baseline was read
    subject: str
    step: int | None
    shared: dict[str, int]  # items, by section
    changes: dict[str, Change]  # by metric
    not_compared: dict[str, str]  # gates, each with the reason
    decoding: dict[str, dict[str, tuple[Any, Any]]]  # by section, each field that differs: before and after
    replies: dict[str, dict[str, str]]  # the baseline's, by section, for the items that a change names


def _typed(name: str, section: dict[str, Any]) -> dict[str, Any]:
    # Passing it over would let a run lose a gate unseen, when a package is left out of an environment.
    if (dimension := registry().get(dimension_of(name))) is None:
        raise ValueError(f"no installed package has the dimension of {name}; install it, or upgrade this one")
    return section | {"items": _items_of(dimension.item).validate_python({name: section.get("items")})[name]}


@cache
def _items_of(item: Any) -> TypeAdapter[dict[str, list[Item]]]:
    return TypeAdapter(dict[str, list[item]])


class Evidence(BaseModel):
    """All that a run has established so far. The verdict is a function of this and the checklist."""

    subject: str = "unknown"  # the model, or the file of replies
    demo: bool = False
    step: int | None = None  # of training
    error: str | None = None
    stopped: list[str] = []  # the gates whose settled failure ended the run early; no other is measured
    at_chance: dict[str, str] = {}  # the dimensions that cannot be told from chance, with the figures
    other_failures: int = 0  # failed tests that are not failed gates, such as a team's own
    selected: list[str] = []
    counts: Counts = Field(default_factory=Counts)
    model: ModelRecord | None = None
    first_contact: FirstContact | None = None
    steering: SteeringRecord | None = None
    baseline: Comparison | None = None
    metrics: dict[str, Metric] = {}
    settings: dict[str, Any] = {}
    sections: dict[str, Section] = {}

    @field_validator("sections", mode="before")
    @classmethod
    def _with_typed_items(cls, sections: Any) -> Any:
        """A section's name tells its dimension, and that the type of its items."""
        if not isinstance(sections, dict):
            return sections
        return {
            name: _typed(name, section) if isinstance(section, dict) else section
            for name, section in sections.items()
        }

    def section_of(self, metric: str) -> str:
        return max((name for name in self.sections if metric.startswith(f"{name}.")), key=len)

    def worst_items(self, metric: str) -> list[Item]:
        section = self.sections[self.section_of(metric)]
        by_id = {item.id: item for item in section.items}
        return [by_id[item_id] for item_id in self.metrics[metric].worst]


def _versions() -> dict[str, str]:
    packages = ("reliability-suite", "torch", "transformers", "pillow")
    return {"python": platform.python_version()} | {name: version(name) for name in packages}


def _command() -> str:
    program = Path(sys.argv[0])
    return shlex.join([program.parent.name if program.name == "__main__.py" else program.name, *sys.argv[1:]])


_Command = Annotated[str, AfterValidator(without_secrets)]


class _Outcome(BaseModel, validate_assignment=True):
    format: int = FORMAT
    verdict: Verdict
    reason: str  # the verdict, in a sentence
    complete: bool
    omissions: list[str]  # why it is not complete
    gates: dict[str, Gate]
    created: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    command: _Command = Field(default_factory=_command, validate_default=True)
    versions: dict[str, str] = Field(default_factory=_versions)


class Results(Evidence, _Outcome):
    @property
    def exit_code(self) -> int:
        return {"pass": 0, "fail": 1, "error": 2}[self.verdict]


@gc_disabled()
def read_results(run: Path) -> Results:
    """From a run's folder, its results.json, or a pinned baseline."""
    path = run / "results.json" if run.is_dir() else run
    content = read_json(path)
    if isinstance(content, dict) and content.get("format") == PACKED_FORMAT:
        content = unpack(content, str(path))
    if isinstance(content, dict) and str(content.get("format", FORMAT)) != str(FORMAT):
        raise DataError(
            f"{path} has format {content['format']!r}, and this version reads {FORMAT}; upgrade it"
        )
    return check_row(content, Results, str(path))


def check_spared(run: Path, out: Path | None) -> None:
    """Raise if writing results into `out` would replace those of a run that is being read."""
    source = run if run.is_file() or run.name == "results.json" else run / "results.json"
    if out and (out / "results.json").resolve() == source.resolve():
        raise SettingsError(
            f"--out would overwrite the run in {out}, which is being read; name another folder"
        )


class Study(BaseModel):
    """What the commands that gate nothing record about themselves."""

    format: int = FORMAT
    subject: str
    demo: bool
    model: ModelRecord | None
    settings: dict[str, Any]
    command: _Command = Field(default_factory=_command, validate_default=True)
    versions: dict[str, str] = Field(default_factory=_versions)


class SweepRow(BaseModel):
    name: str
    decoding: ResolvedDecoding
    metrics: dict[str, Metric]
    passes: float  # this and the next are per reply
    seconds: float | None  # None when every trace came from the store
    gain_with_shorter_captions: bool = False
    charts: list[Chart] = []


class Sweep(Study):
    """sweep.json."""

    steering: SteeringRecord | None = None  # its reach is by row
    columns: list[str]  # the metrics that its table shows
    rows: list[SweepRow]
